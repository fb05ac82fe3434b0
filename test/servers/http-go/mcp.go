package main

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
)

type object = map[string]any

type request struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name      string
		Arguments object
	}
}

func failure(id json.RawMessage, code int, message string) object {
	return object{"jsonrpc": "2.0", "id": id, "error": object{"code": code, "message": message}}
}

func answer(message request, credential string) object {
	var result object
	switch message.Method {
	case "initialize":
		result = object{
			"protocolVersion": "2025-06-18",
			"capabilities":    object{"tools": object{}},
			"serverInfo":      object{"name": "http-go", "version": "1"},
		}
	case "tools/list":
		result = object{"tools": listTools(credential)}
	case "tools/call":
		text, err := callTool(message.Params.Name, message.Params.Arguments)
		if err != nil {
			return failure(message.ID, -32602, err.Error())
		}
		result = object{"content": []object{{"type": "text", "text": text}}}
	default:
		return failure(message.ID, -32601, "method not found: "+message.Method)
	}
	return object{"jsonrpc": "2.0", "id": message.ID, "result": result}
}

// Runs each value as soon as it closes, without waiting for the end of the body.
func answerAll(body io.Reader, credential string) ([]object, error) {
	var answers []object
	for decoder := json.NewDecoder(body); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); err == io.EOF {
			return answers, nil
		} else if err != nil {
			return nil, err
		}
		if value[0] != '[' {
			value = append(append([]byte{'['}, value...), ']')
		}
		var batch []request
		if err := json.Unmarshal(value, &batch); err != nil {
			return nil, err
		}
		for _, message := range batch {
			if reply := answer(message, credential); message.ID != nil {
				answers = append(answers, reply)
			}
		}
	}
}

func readAndAnswer(r *http.Request) ([]object, error) {
	// Go closes a connection on which much of a body is left unread.
	defer io.Copy(io.Discard, r.Body)
	var body io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		var err error
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	return answerAll(body, r.Header.Get("Authorization"))
}

func respond(w http.ResponseWriter, r *http.Request, status int, value any) {
	var out io.Writer = w
	w.Header().Set("Content-Type", "application/json")
	if r.Header.Get("Accept-Encoding") == "gzip" {
		w.Header().Set("Content-Encoding", "gzip")
		compressor := gzip.NewWriter(w)
		defer compressor.Close()
		out = compressor
	}
	w.WriteHeader(status)
	json.NewEncoder(out).Encode(value)
}

func serveMCP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet && r.ContentLength == 0 {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	switch answers, err := readAndAnswer(r); {
	case err != nil:
		respond(w, r, http.StatusBadRequest, failure(nil, -32700, err.Error()))
	case len(answers) == 0:
		w.WriteHeader(http.StatusAccepted)
	case len(answers) == 1:
		respond(w, r, http.StatusOK, answers[0])
	default:
		respond(w, r, http.StatusOK, answers)
	}
}
