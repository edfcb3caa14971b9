// Package llamatest tests the llama.cpp example with OpenAI's own client and the real llama-server.
// `make test-llama` runs it, and installs the server if there is none.
package llamatest
