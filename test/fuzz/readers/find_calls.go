// For each line of hex, prints the tools that a server on encoding/json would call, as JSON.
// It acts on each value as soon as it has it, and matches keys in any case.
package main

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
)

type message struct {
	Method string
	Params struct{ Name string }
}

func calledTools(input []byte) []string {
	names := []string{}
	decoder := json.NewDecoder(bytes.NewReader(input))
	for {
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			return names
		}
		var members []json.RawMessage
		if json.Unmarshal(value, &members) != nil {
			members = []json.RawMessage{value}
		}
		for _, member := range members {
			var parsed message
			_ = json.Unmarshal(member, &parsed) // a member of the wrong type leaves the others set
			if parsed.Method == "tools/call" {
				names = append(names, parsed.Params.Name)
			}
		}
	}
}

func main() {
	output := bufio.NewWriter(os.Stdout)
	defer output.Flush()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		input, err := hex.DecodeString(lines.Text())
		if err == nil {
			err = json.NewEncoder(output).Encode(calledTools(input))
		}
		if err != nil {
			panic(err)
		}
	}
}
