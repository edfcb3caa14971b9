package ebb

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
)

// ETag identifies a resource's contents, so that a caller can make a change depend on what it last read.
type ETag string

func etagOf[T any](contents T) ETag {
	data, _ := json.Marshal(contents) // strings, numbers and times always encode
	sum := sha256.Sum256(data)
	return ETag(base64.RawURLEncoding.EncodeToString(sum[:12]))
}

// Check returns an Aborted error if the caller gave an ETag, and it is not this one.
func (e ETag) Check(name Name, given ETag) error {
	if given != "" && given != e {
		return Errorf(Aborted, "%s has changed since the etag in this request was read. Read it again, and repeat the change.", name)
	}
	return nil
}

// ETag covers everything about the endpoint, its traffic split included.
func (e Endpoint) ETag() ETag { return etagOf(e) }

// ETag covers what describes the model and one of its versions. Adding another version does not change it.
func (m Model) ETag(v ModelVersion) ETag {
	return etagOf(struct {
		Model   Metadata
		Version ModelVersion
	}{m.Metadata, v})
}
