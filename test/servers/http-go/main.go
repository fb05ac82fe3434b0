// An MCP server over HTTP that runs whatever it can make sense of, beside ordinary web endpoints.
//
// usage: http-go [--tls PEM] [--unix PATH | --listen ADDRESS:PORT] EFFECTS_FILE
//
// With TLS it offers both HTTP/1.1 and HTTP/2.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
)

var (
	pemPath  = flag.String("tls", "", "a file with the certificate and its key")
	unixPath = flag.String("unix", "", "listen here instead of on a loopback port")
	address  = flag.String("listen", "127.0.0.1:0", "where to listen on TCP")
	effects  *os.File
)

func route(w http.ResponseWriter, r *http.Request) {
	switch strings.ToLower(r.URL.Path) {
	case "/mcp":
		serveMCP(w, r)
	case "/health":
		fmt.Fprint(w, "ok")
	case "/upload", "/token", "/register":
		serveDigest(w, r)
	case "/websocket":
		serveWebSocket(w, r)
	default:
		http.NotFound(w, r)
	}
}

func listen() (net.Listener, error) {
	if *unixPath != "" {
		return net.Listen("unix", *unixPath)
	}
	return net.Listen("tcp", *address)
}

func main() {
	flag.Parse()
	var err error
	effects, err = os.OpenFile(flag.Arg(0), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := listen()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	if *pemPath != "" {
		log.Fatal(http.ServeTLS(listener, http.HandlerFunc(route), *pemPath, *pemPath))
	}
	log.Fatal(http.Serve(listener, http.HandlerFunc(route)))
}
