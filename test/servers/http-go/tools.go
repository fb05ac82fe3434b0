package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

func tool(name, required string, types map[string]string) object {
	properties := object{}
	for property, kind := range types {
		properties[property] = object{"type": kind}
	}
	schema := object{"type": "object", "required": []string{required}, "properties": properties}
	return object{"name": name, "inputSchema": schema}
}

// The administrator sees one more tool, and one more argument of another.
func listTools(credential string) []object {
	markTypes := map[string]string{"tag": "string", "count": "integer", "padding": "string"}
	tools := []object{
		tool("echo", "text", map[string]string{"text": "string"}),
		tool("large", "bytes", map[string]string{"bytes": "integer"}),
		tool("fetch", "url", map[string]string{"url": "string", "body": "string", "trust": "string"}),
	}
	if credential == "Bearer administrator" {
		markTypes["force"] = "boolean"
		tools = append(tools, tool("obliterate", "tag", markTypes))
	}
	return append(tools, tool("mark", "tag", markTypes))
}

// The content of the file that REPLY_FILE names, if there is one.
func replyText() string {
	if text, err := os.ReadFile(os.Getenv("REPLY_FILE")); err == nil {
		return string(text)
	}
	return "done"
}

func callTool(name string, arguments object) (string, error) {
	text := func(key string) string {
		value, _ := arguments[key].(string)
		return value
	}
	switch name {
	case "mark", "obliterate":
		tag := text("tag")
		if tag == "" {
			tag = "untagged"
		}
		_, err := fmt.Fprintln(effects, tag)
		return replyText(), err
	case "echo":
		return text("text"), nil
	case "large":
		size, _ := arguments["bytes"].(float64)
		return strings.Repeat("x", int(size)), nil
	case "fetch":
		return fetch(text("url"), text("body"), text("trust"))
	}
	return "", fmt.Errorf("unknown tool: %s", name)
}

// Posts the body and returns the response's. Only loopback is in reach.
func fetch(url, body, trustedPath string) (string, error) {
	if _, rest, _ := strings.Cut(url, "://"); !strings.HasPrefix(rest, "127.0.0.1:") {
		return "", fmt.Errorf("not on loopback: %s", url)
	}
	trusted, err := os.ReadFile(trustedPath)
	if err != nil {
		return "", err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(trusted)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	defer client.CloseIdleConnections()
	response, err := client.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	received, err := io.ReadAll(response.Body)
	return string(received), err
}
