//go:build llama

package llamatest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

const width = 64 // of the model, and so of an embedding

// tinyModel writes a one-layer Llama with random weights. It can say only the words "a" to "z", and never that it
// has finished, so a reply is exactly as long as its request allows.
func tinyModel(t *testing.T) string {
	const normal, unknown, control, raw = 1, 2, 3, 6 // the kinds of token
	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{unknown, control, control}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, raw)
	}
	for letter := 'a'; letter <= 'z'; letter++ {
		tokens, kinds = append(tokens, "▁"+string(letter)), append(kinds, normal)
	}

	var f gguf
	f.text("general.architecture", "llama")
	for key, n := range map[string]uint32{
		"context_length": 4096, "embedding_length": width, "block_count": 1, "feed_forward_length": width, "attention.head_count": 2,
	} {
		put(f.key("llama."+key, typeUint32), n)
	}
	put(f.key("llama.attention.layer_norm_rms_epsilon", typeFloat32), float32(1e-5))
	f.text("tokenizer.ggml.model", "llama")
	f.text("tokenizer.chat_template", "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:")
	put(f.array("tokenizer.ggml.token_type", typeInt32, len(kinds)), kinds)
	list := f.array("tokenizer.ggml.tokens", typeString, len(tokens))
	for _, token := range tokens {
		putString(list, token)
	}

	source := rand.New(rand.NewPCG(1, 1))
	random := func(rows int) []float32 {
		weights := make([]float32, rows*width)
		for i := range weights {
			weights[i] = float32(source.NormFloat64() / 50)
		}
		return weights
	}
	// One channel is large for every input, and counts heavily against every output that is not a word.
	in, out := random(len(tokens)), random(len(tokens))
	for i, kind := range kinds {
		if in[i*width] = 10; kind != normal {
			out[i*width] = -10
		}
	}
	f.tensor("token_embd", in)
	f.tensor("output", out)
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		f.tensor(name, slices.Repeat([]float32{1}, width))
	}
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		f.tensor("blk.0."+name, random(width))
	}

	file := filepath.Join(t.TempDir(), "tiny.gguf")
	if err := os.WriteFile(file, f.bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// gguf builds a file in version 3 of that format.
type gguf struct {
	keys, tensors         uint64
	metadata, index, data bytes.Buffer
}

const (
	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeString  uint32 = 8
	typeArray   uint32 = 9
	alignment          = 32
)

// key starts an entry of the metadata, and returns where its value goes.
func (f *gguf) key(name string, kind uint32) *bytes.Buffer {
	f.keys++
	putString(&f.metadata, name)
	put(&f.metadata, kind)
	return &f.metadata
}

func (f *gguf) text(name, value string) { putString(f.key(name, typeString), value) }

func (f *gguf) array(name string, kind uint32, length int) *bytes.Buffer {
	put(f.key(name, typeArray), kind)
	put(&f.metadata, uint64(length))
	return &f.metadata
}

// tensor adds rows of the model's width, which keeps the next tensor aligned.
func (f *gguf) tensor(name string, weights []float32) {
	const dimensions, plainFloats = uint32(2), uint32(0)
	f.tensors++
	putString(&f.index, name+".weight")
	put(&f.index, dimensions)
	put(&f.index, []uint64{width, uint64(len(weights) / width)})
	put(&f.index, plainFloats)
	put(&f.index, uint64(f.data.Len()))
	put(&f.data, weights)
}

func (f *gguf) bytes() []byte {
	start := bytes.NewBufferString("GGUF")
	put(start, uint32(3))
	put(start, []uint64{f.tensors, f.keys})
	head := slices.Concat(start.Bytes(), f.metadata.Bytes(), f.index.Bytes())
	return slices.Concat(head, make([]byte, -len(head)&(alignment-1)), f.data.Bytes())
}

func put[T uint32 | uint64 | float32 | []int32 | []uint64 | []float32](b *bytes.Buffer, value T) {
	_ = binary.Write(b, binary.LittleEndian, value) // each of these has a fixed size
}

func putString(b *bytes.Buffer, s string) {
	put(b, uint64(len(s)))
	b.WriteString(s)
}
