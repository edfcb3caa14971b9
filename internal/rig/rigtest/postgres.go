package rigtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
)

// PostgresPassword must appear in no log.
const PostgresPassword = rig.PostgresPassword

var findPostgres = once(filepath.Join(Root(), "internal/tools/get.sh"), "postgres")

// Postgres is a real PostgreSQL server that one test has to itself.
type Postgres struct {
	URL string

	server *rig.Postgres
	t      testing.TB
}

// StartPostgres starts a server, which is deleted when the test ends. Only tests behind a build tag may call it.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	server := Must(rig.StartPostgres(Must(findPostgres())(t), FreeAddress(t)))(t)
	p := &Postgres{server.URL, server, t}
	t.Cleanup(func() { p.check(server.Close()) })
	return p
}

func (p *Postgres) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// Stop cuts the clients off and stops the server.
func (p *Postgres) Stop() {
	p.t.Helper()
	p.check(p.server.Stop())
}

// Restart stops the server if it runs, and returns once it serves again at the same address.
func (p *Postgres) Restart() {
	p.t.Helper()
	p.Stop()
	p.check(p.server.Start())
}

// Freeze suspends the server, so that its connections stay open and nothing answers.
func (p *Postgres) Freeze() (thaw func()) {
	p.t.Helper()
	var pid int32
	Must(fmt.Sscan(string(Must(os.ReadFile(p.server.PIDFile()))(p.t)), &pid))(p.t)
	parent := Must(process.NewProcess(pid))(p.t)
	p.check(parent.Suspend())
	children := Must(parent.Children())(p.t)
	for _, child := range children {
		_ = child.Suspend() // it may just have exited
	}
	thaw = sync.OnceFunc(func() {
		for _, child := range children {
			_ = child.Resume()
		}
		p.check(parent.Resume())
	})
	p.t.Cleanup(thaw)
	return thaw
}

// SuiteDatabase returns the URL of an empty schema under `make test-postgres`, and otherwise "".
func SuiteDatabase(t testing.TB) string {
	t.Helper()
	url := os.Getenv(rig.SuiteDatabaseVariable)
	if url == "" {
		return ""
	}
	schema := "test_" + strings.ToLower(rand.Text())
	ctx := context.WithoutCancel(t.Context())
	conn := Must(pgconn.Connect(ctx, url))(t)
	if err := errors.Join(conn.Exec(ctx, "CREATE SCHEMA "+schema).Close(), conn.Close(ctx)); err != nil {
		t.Fatal(err)
	}
	return url + "&search_path=" + schema
}
