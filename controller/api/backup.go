package api

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/service"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func backupRoutes(s *service.Service) []route {
	return []route{
		plain(http.MethodGet, place{nil, "/backup"}, "GetBackup", "Download all of the state, secrets and the hosts' certificate authority included",
			func(ctx context.Context, _ call) (download, error) { return s.Backup(ctx) }),
		plain(http.MethodGet, place{nil, "/restore"}, "GetRestore", "Get the latest restore, and what runs that its backup does not know",
			func(ctx context.Context, _ call) (ebb.Restore, error) { return s.LatestRestore(ctx) }),
		plain(http.MethodPost, place{nil, "/restore/confirm"}, "ConfirmRestore", "Remove what the restored backup does not know",
			func(ctx context.Context, c call) (ebb.Restore, error) { return s.ConfirmRestore(ctx, c.options) }),
	}
}

// download is a reply that is a gzipped file, written as it is made.
type download func(io.Writer) error

const downloadType = "application/gzip"

// send returns an error only while that can still be the reply. After that it cuts the connection.
func (d download) send(w http.ResponseWriter) error {
	w.Header().Set("Content-Type", downloadType)
	w.Header().Set("Cache-Control", "no-store")
	body := &pacedWriter{w: w}
	err := d(body)
	if err != nil && body.begun {
		panic(http.ErrAbortHandler)
	}
	return err
}

// pacedWriter gives up on a caller that has stopped reading, who would hold a transaction open.
type pacedWriter struct {
	w     http.ResponseWriter
	begun bool
}

func (p *pacedWriter) Write(data []byte) (int, error) {
	p.begun = true
	_ = http.NewResponseController(p.w).SetWriteDeadline(time.Now().Add(bodyTimeout)) // every real connection supports it
	return p.w.Write(data)
}
