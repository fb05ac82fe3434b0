// Writes to a socket in each way that package syscall has, all from the first thread.
package main

import (
	"runtime"
	"syscall"
)

func init() {
	runtime.LockOSThread()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	check(err)
	data := []byte("x")
	_, err = syscall.Write(ends[0], data)
	check(err)
	check(syscall.Sendmsg(ends[0], data, nil, nil, syscall.MSG_NOSIGNAL))
	// A connected stream refuses an address, but only once the call has been made.
	_ = syscall.Sendto(ends[0], data, 0, &syscall.SockaddrUnix{})
}
