package gateway

import (
	"math/bits"
	"sync"
)

const minBuffer = 4 << 10

// spare holds unused memory by size: entry n has slices with room for 2ⁿ bytes.
var spare [bits.UintSize]sync.Pool

// buffer is a body in recycled memory. The zero value is empty.
type buffer struct{ data *[]byte }

func (b *buffer) bytes() []byte {
	if b.data == nil {
		return nil
	}
	return *b.data
}

// room returns the unused end of the buffer, after making it at least n bytes long.
func (b *buffer) room(n int) []byte {
	old := b.bytes()
	if cap(old)-len(old) < n {
		class := bits.Len(uint(max(len(old)+n, minBuffer) - 1))
		data, ok := spare[class].Get().(*[]byte)
		if !ok {
			data = new(make([]byte, 0, 1<<class))
		}
		*data = append((*data)[:0], old...)
		b.release()
		b.data, old = data, *data
	}
	return old[len(old):cap(old)]
}

// extend takes in n bytes that were written to its room.
func (b *buffer) extend(n int) { *b.data = (*b.data)[:len(*b.data)+n] }

// replace swaps the contents for text, which is no longer than they are and may be a part of them.
func (b *buffer) replace(text []byte) { *b.data = (*b.data)[:copy(*b.data, text)] }

func (b *buffer) release() {
	if b.data != nil {
		spare[bits.Len(uint(cap(*b.data)-1))].Put(b.data)
		b.data = nil
	}
}
