// Package artifacttest is a server on loopback that speaks as much of Cloud Storage, S3 and Hugging Face as
// downloads use. It has the bucket "models" and the repository "owner/repo", which hold the same files.
package artifacttest

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Token is what the repository asks for.
const Token = "hf_secret"

const commit = "0123456789abcdef0123456789abcdef01234567"

// Store is the server.
type Store struct {
	URL string

	mu        sync.Mutex
	files     map[string]string
	requests  int
	reads     []string
	intercept Interceptor
}

// Interceptor sees each read of a file first, and reports whether it has answered it.
type Interceptor func(w http.ResponseWriter, r *http.Request, name string) bool

// Start serves files, by name, until the test ends. In S3, one that is named *.parts was uploaded in parts, and
// one that is named *.kms is encrypted with KMS. One that is named *.odd has a short ETag, as on some other servers.
func Start(t testing.TB, files map[string]string) *Store {
	s := &Store{files: maps.Clone(files)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /models", s.listS3)
	mux.HandleFunc("GET /storage/v1/b/models/o", s.listGCS)
	mux.HandleFunc("GET /models/{name...}", s.read)
	mux.HandleFunc("GET /private", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
	})
	mux.HandleFunc("GET /expired", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<Error><Code>ExpiredToken</Code></Error>", http.StatusBadRequest)
	})
	mux.HandleFunc("GET /abroad", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		http.Error(w, "<Error><Code>PermanentRedirect</Code></Error>", http.StatusMovedPermanently)
	})
	mux.HandleFunc("GET /storage/v1/b/expired/o", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	mux.HandleFunc("GET /api/models/owner/repo/revision/main", guarded(s.listHub))
	mux.HandleFunc("GET /api/models/owner/repo/revision/"+commit, guarded(s.listHub))
	mux.HandleFunc("GET /owner/repo/resolve/"+commit+"/{name...}", guarded(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, strings.Replace(r.URL.EscapedPath(), "/owner/repo/resolve/"+commit, "/models", 1)+"?signature=secret", http.StatusFound)
	}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.change(func() { s.requests++ })
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Env returns the variables that send every client, and any search for credentials, to the store.
func (s *Store) Env() []string {
	host := strings.TrimPrefix(s.URL, "http://")
	return []string{
		"STORAGE_EMULATOR_HOST=" + host, "GCE_METADATA_HOST=" + host, "HF_ENDPOINT=" + s.URL, "HF_TOKEN=" + Token,
		"AWS_ENDPOINT_URL=" + s.URL, "AWS_ENDPOINT_URL_S3=" + s.URL, "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + s.URL,
		"AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_PROFILE=",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

func (s *Store) change(fn func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn()
}

// Put adds or replaces a file.
func (s *Store) Put(name, content string) { s.change(func() { s.files[name] = content }) }

// Intercept sets the Interceptor. Nil removes it.
func (s *Store) Intercept(i Interceptor) { s.change(func() { s.intercept = i }) }

// Stall makes reads of a file hang until resume is called. arrived yields once for each.
func (s *Store) Stall(file string) (arrived <-chan struct{}, resume func()) {
	arrivals, resumed := make(chan struct{}, 100), make(chan struct{})
	s.Intercept(func(_ http.ResponseWriter, r *http.Request, name string) bool {
		if name != file {
			return false
		}
		arrivals <- struct{}{}
		select {
		case <-resumed:
			return false
		case <-r.Context().Done():
			return true
		}
	})
	return arrivals, func() { close(resumed) }
}

// Requests returns how many requests of any kind have arrived.
func (s *Store) Requests() (n int) {
	s.change(func() { n = s.requests })
	return n
}

// Reads returns, in order of name, the reads that were answered since the last call, such as "a bytes=0-3".
func (s *Store) Reads() (reads []string) {
	s.change(func() { reads, s.reads = s.reads, nil })
	slices.Sort(reads)
	return reads
}

func (s *Store) read(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	var intercept Interceptor
	s.change(func() { intercept = s.intercept })
	if intercept != nil && intercept(w, r, name) {
		return
	}
	var content string
	var found bool
	s.change(func() {
		content, found = s.files[name]
		s.reads = append(s.reads, name+" "+r.Header.Get("Range"))
	})
	if !found {
		http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
		return
	}
	if strings.HasSuffix(name, ".kms") {
		w.Header().Set("X-Amz-Server-Side-Encryption", "aws:kms")
	}
	Serve(w, r, content)
}

// Serve answers a read with the part of content that it asks for.
func Serve(w http.ResponseWriter, r *http.Request, content string) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}

func (s *Store) describe(r *http.Request, one func(name string, content []byte) string) (all []string) {
	s.change(func() {
		for _, name := range slices.Sorted(maps.Keys(s.files)) {
			if strings.HasPrefix(name, r.FormValue("prefix")) {
				all = append(all, one(name, []byte(s.files[name])))
			}
		}
	})
	return all
}

func (s *Store) listS3(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", strings.Join(s.describe(r, func(name string, content []byte) string {
		etag := fmt.Sprintf("%x", md5.Sum(content))
		switch {
		case strings.HasSuffix(name, ".parts"):
			etag += "-2"
		case strings.HasSuffix(name, ".kms"):
			etag = strings.Repeat("a", 32)
		case strings.HasSuffix(name, ".odd"):
			etag = etag[:16]
		}
		return fmt.Sprintf("<Contents><Key>%s</Key><Size>%d</Size><ETag>%q</ETag><LastModified>2027-01-01T00:00:00Z</LastModified></Contents>",
			html.EscapeString(name), len(content), etag)
	}), ""))
}

func (s *Store) listGCS(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, `{"items": [%s]}`, strings.Join(s.describe(r, func(name string, content []byte) string {
		sum := binary.BigEndian.AppendUint32(nil, crc32.Checksum(content, crc32.MakeTable(crc32.Castagnoli)))
		return fmt.Sprintf(`{"name": %q, "size": "%d", "crc32c": %q}`, name, len(content), base64.StdEncoding.EncodeToString(sum))
	}), ","))
}

func (s *Store) listHub(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, `{"sha": %q, "siblings": [%s]}`, commit, strings.Join(s.describe(r, func(name string, content []byte) string {
		sum := fmt.Sprintf(`"blobId": "%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
		if strings.HasSuffix(name, ".safetensors") {
			sum = fmt.Sprintf(`"blobId": "0", "lfs": {"sha256": "%x"}`, sha256.Sum256(content))
		}
		return fmt.Sprintf(`{"rfilename": %q, "size": %d, %s}`, name, len(content), sum)
	}), ","))
}

func guarded(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+Token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}
