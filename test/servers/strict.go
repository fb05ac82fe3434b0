// An MCP server that acts the instant json.Decoder has a value, before any newline: it appends the
// call's tag to the file named by its argument. Like the Go SDK, it exits on bad JSON and on
// anything but a line ending after a value.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
)

type object = map[string]any

type message struct {
	ID     json.RawMessage
	Method string
	Params struct {
		ProtocolVersion string
		Arguments       object
	}
}

var markTool = object{
	"name": "mark",
	"inputSchema": object{
		"type":     "object",
		"required": []string{"tag"},
		"properties": object{
			"tag":     object{"type": "string"},
			"count":   object{"type": "integer"},
			"padding": object{"type": "string"},
		},
	},
}

func next(decoder *json.Decoder) (message, error) {
	var request message
	if err := decoder.Decode(&request); err != nil {
		return request, err
	}
	var following [1]byte
	if n, _ := decoder.Buffered().Read(following[:]); n > 0 {
		if following[0] != '\n' && following[0] != '\r' {
			return request, fmt.Errorf("%q after a value", following[0])
		}
	}
	return request, nil
}

// The content of the file that REPLY_FILE names, if there is one.
func replyText() string {
	if text, err := os.ReadFile(os.Getenv("REPLY_FILE")); err == nil {
		return string(text)
	}
	return "done"
}

func handle(request message, effects io.Writer) object {
	switch request.Method {
	case "initialize":
		return object{
			"protocolVersion": request.Params.ProtocolVersion,
			"capabilities":    object{"tools": object{}},
			"serverInfo":      object{"name": "strict", "version": "1"},
		}
	case "tools/list":
		return object{"tools": []object{markTool}}
	case "tools/call":
		tag, tagged := request.Params.Arguments["tag"]
		if !tagged {
			tag = "untagged"
		}
		if _, err := fmt.Fprintln(effects, tag); err != nil {
			log.Fatal(err)
		}
		return object{"content": []object{{"type": "text", "text": replyText()}}}
	}
	return object{}
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: EFFECTS_FILE")
	}
	effects, err := os.OpenFile(os.Args[1], os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		log.Fatal(err)
	}
	decoder, encoder := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		request, err := next(decoder)
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			log.Fatal(err)
		}
		result := handle(request, effects)
		if request.ID == nil {
			continue
		}
		err = encoder.Encode(object{"jsonrpc": "2.0", "id": request.ID, "result": result})
		if err != nil {
			log.Fatal(err)
		}
	}
}
