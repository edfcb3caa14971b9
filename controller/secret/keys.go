package secret

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/ebb-serving/terraform-provider-ebb/controller/textfile"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const keyBytes = 32

// key is random. Whatever is done with it uses a key derived for that one purpose.
type key [keyBytes]byte

func (k key) derive(purpose string) []byte {
	mac := hmac.New(sha256.New, k[:])
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

// id names the key, and tells nothing about it.
func (k key) id() string { return hex.EncodeToString(k.derive("id")[:6]) }

func (k key) aead() cipher.AEAD {
	block, _ := aes.NewCipher(k.derive("values")) // the size is right
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// seal binds the value to its name, so that one secret's ciphertext cannot stand in for another's.
func (k key) seal(name ebb.Name, value ebb.Confidential) []byte {
	return k.aead().Seal(nil, nil, []byte(value), []byte(name))
}

func (k key) open(name ebb.Name, ciphertext []byte) (ebb.Confidential, error) {
	value, err := k.aead().Open(nil, nil, ciphertext, []byte(name))
	if err != nil {
		return "", ebb.Errorf(ebb.FailedPrecondition, "the stored value of secret %s is damaged. Set it again", name)
	}
	return ebb.Confidential(value), nil
}

// KeyFile holds keys, oldest first: on each line 32 bytes in base64, or a comment that starts with "#".
type KeyFile string

// read returns the file's keys, of which there is at least one, and its text.
func (f KeyFile) read() (keys []key, text []byte, err error) {
	if text, err = textfile.Read(string(f)); err != nil {
		return nil, nil, err
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		raw, err := base64.StdEncoding.DecodeString(line)
		if err != nil || len(raw) != keyBytes {
			return nil, nil, fmt.Errorf("line %d of %s is not a key, as `openssl rand -base64 %d` prints one", i+1, f, keyBytes)
		}
		keys = append(keys, key(raw))
	}
	if len(keys) == 0 {
		return nil, nil, fmt.Errorf("%s holds no key", f)
	}
	return keys, text, nil
}

// Add appends a new key, and returns its ID once it is safely on the disk. It makes the file if there is none.
func (f KeyFile) Add() (string, error) {
	_, text, err := f.read()
	if errors.Is(err, fs.ErrNotExist) {
		text = []byte("# These keys encrypt Ebb's secrets. Keep a copy, apart from the database's backups.")
	} else if err != nil {
		return "", err
	}
	var k key
	rand.Read(k[:])
	text = fmt.Appendf(bytes.TrimSpace(text), "\n# key %s\n%s\n", k.id(), base64.StdEncoding.EncodeToString(k[:]))
	if err := f.write(text); err != nil {
		return "", fmt.Errorf("write %s: %w", f, err)
	}
	return k.id(), nil
}

// write keeps the file's owner, or a command that root ran would lock the controller out.
func (f KeyFile) write(text []byte) error {
	path := string(f)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // it does nothing after a replace
	var old unix.Stat_t
	if unix.Stat(path, &old) == nil && int(old.Uid) != os.Getuid() {
		if err := pending.Chown(int(old.Uid), int(old.Gid)); err != nil {
			return err
		}
	}
	if _, err := pending.Write(text); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	// The rename must outlast a power cut before anything is encrypted under the key.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
