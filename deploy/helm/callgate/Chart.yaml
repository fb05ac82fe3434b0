apiVersion: v2
name: callgate
description: Holds MCP tool calls in the kernel and refuses the bad ones
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
keywords: [mcp, ebpf, security, opentelemetry]
