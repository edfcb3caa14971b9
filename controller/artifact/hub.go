package artifact

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/ebb-serving/terraform-provider-ebb/controller/textfile"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	maxListingBytes = 64 << 20
	maxRedirects    = 10
)

// Hub says how to reach Hugging Face. What is empty is taken from where Hugging Face's own tools look.
type Hub struct {
	Endpoint string
	Token    string
}

// repository is a model on Hugging Face.
type repository struct {
	Hub
	artifact ebb.Artifact
	reader   string
	client   *http.Client
}

func openHub(a ebb.Artifact, key ebb.Credential, hub Hub) (source, error) {
	if key.Secret != "" {
		if hub.Token = ebb.TrimToken(key.Value.Text()); hub.Token == "" || !ebb.IsPrintable(hub.Token) {
			return nil, hopeless("secret %s is not a Hugging Face token, which hf:// needs", key.Secret)
		}
	}
	if hub.Token = cmp.Or(hub.Token, os.Getenv("HF_TOKEN")); hub.Token == "" {
		saved, _ := textfile.Read(tokenFile()) // without a token, public models can still be read
		hub.Token = string(saved)
	}
	hub.Endpoint = strings.TrimSuffix(cmp.Or(hub.Endpoint, os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")
	// Over HTTP/2 the pieces would share one connection, and its speed.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: streams, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(true)
	return repository{hub, a, reader(key, "the host's HF_TOKEN"), &http.Client{Transport: transport, CheckRedirect: leaveTokenBehind}}, nil
}

func tokenFile() string {
	home, _ := os.UserHomeDir() // then there is no such file
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache"))
	return cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cache, "huggingface")), "token"))
}

// leaveTokenBehind keeps the token to the hub itself. net/http would send it on to a subdomain or another port,
// where an object store refuses a signed URL that comes with one.
func leaveTokenBehind(next *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return errors.New("the server redirects without end")
	}
	if hub := via[0].URL; next.URL.Host != hub.Host || (hub.Scheme == "https" && next.URL.Scheme != "https") {
		next.Header.Del("Authorization")
	}
	return nil
}

func (r repository) list(ctx context.Context) (listing, error) {
	resp, err := r.get(ctx, "/api/models/"+r.artifact.Store+"/revision/"+url.PathEscape(r.artifact.Revision)+"?blobs=true", "")
	if err != nil {
		return listing{}, err
	}
	defer resp.Body.Close()
	var model struct {
		Commit   string `json:"sha"`
		Siblings []struct {
			Name   string `json:"rfilename"`
			Size   int64  `json:"size"`
			BlobID string `json:"blobId"`
			LFS    *struct {
				SHA256 string `json:"sha256"`
			} `json:"lfs"`
		} `json:"siblings"`
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxListingBytes)).Decode(&model); err != nil {
		return listing{}, fmt.Errorf("read the list of its files: %w", err)
	}
	l := listing{revision: model.Commit}
	for _, s := range model.Siblings {
		f := file{Name: s.Name, Size: s.Size, Sum: checksum{sumGitBlob, s.BlobID}}
		f.key = (&url.URL{Path: "/" + r.artifact.Store + "/resolve/" + model.Commit + "/" + s.Name}).EscapedPath()
		if s.LFS != nil {
			f.Sum = checksum{sumSHA256, s.LFS.SHA256}
		}
		l.Files = append(l.Files, f)
	}
	return l, nil
}

func (r repository) read(ctx context.Context, f file, offset, length int64) (io.ReadCloser, error) {
	resp, err := r.get(ctx, f.key, fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusPartialContent && offset > 0 {
		return nil, errors.Join(hopeless("the server does not send parts of files"), resp.Body.Close())
	}
	return resp.Body, nil
}

func (r repository) get(ctx context.Context, path, byteRange string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.Endpoint+path, nil)
	if err != nil {
		return nil, hopeless("HF_ENDPOINT is not a URL")
	}
	if byteRange != "" {
		req.Header.Set("Range", byteRange)
	}
	if token := ebb.TrimToken(r.Token); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := r.client.Do(req)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // without the URL, which after a redirect is a signed one
	}
	switch resp.StatusCode {
	case http.StatusOK, http.StatusPartialContent:
		return resp, nil
	case http.StatusUnauthorized, http.StatusForbidden:
		err = hopeless("it does not exist, or it is private or gated and %s may not read it (status %d)", r.reader, resp.StatusCode)
	case http.StatusNotFound:
		err = hopeless("there is no such repository, revision or file")
	default:
		err = fmt.Errorf("the server answered with status %d", resp.StatusCode)
	}
	return nil, errors.Join(err, resp.Body.Close())
}

func (repository) disowns(context.Context, file) bool { return false }

func (r repository) Close() error {
	r.client.CloseIdleConnections()
	return nil
}
