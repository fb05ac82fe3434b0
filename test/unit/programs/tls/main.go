// Sends one word over TLS to itself, so that both sides of crypto/tls are linked in.
package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"math/big"
	"os"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func selfSigned() tls.Certificate {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func main() {
	config := &tls.Config{Certificates: []tls.Certificate{selfSigned()}}
	listener := must(tls.Listen("tcp", "127.0.0.1:0", config))
	go func() {
		client := must(tls.Dial("tcp", listener.Addr().String(), &tls.Config{InsecureSkipVerify: true}))
		must(client.Write([]byte("hello\n")))
		client.Close()
	}()
	must(io.Copy(os.Stdout, must(listener.Accept())))
}
