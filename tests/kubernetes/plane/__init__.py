"""A real Kubernetes control plane on loopback, with a stand-in for the kubelets.

`tests/kubernetes/serve` starts it, and `tests/it/support/kubernetes.rs` is the client. Each line of standard input is
a JSON object: `command` names a method of `Commands`, and the rest are its arguments. Each answer is a line,
`{"ok": ...}` or `{"error": "..."}`. One answer comes unasked, when the servers are ready.
"""
