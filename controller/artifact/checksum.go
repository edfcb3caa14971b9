package artifact

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
)

type algorithm string

const (
	sumCRC32C  algorithm = "crc32c"
	sumMD5     algorithm = "md5"
	sumSHA256  algorithm = "sha256"
	sumGitBlob algorithm = "git-blob"
)

// checksum is what a source publishes about a file's content. The zero value is none.
type checksum struct {
	Algorithm algorithm `json:"algorithm"`
	Hex       string    `json:"hex"`
}

var errCorrupt = errors.New("it does not match the checksum that its source gives")

// verify reads content, and returns errCorrupt unless it is the file's.
func (f file) verify(ctx context.Context, content io.Reader) error {
	var h hash.Hash
	switch f.Sum.Algorithm {
	case sumCRC32C:
		h = crc32.New(crc32.MakeTable(crc32.Castagnoli))
	case sumMD5:
		h = md5.New()
	case sumSHA256:
		h = sha256.New()
	case sumGitBlob:
		h = sha1.New()
		fmt.Fprintf(h, "blob %d\x00", f.Size)
	default:
		return nil
	}
	for left := f.Size; left > 0; left -= defaultPieceSize {
		if _, err := io.CopyN(h, content, min(left, defaultPieceSize)); err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
	}
	if hex.EncodeToString(h.Sum(nil)) != f.Sum.Hex {
		return errCorrupt
	}
	return nil
}
