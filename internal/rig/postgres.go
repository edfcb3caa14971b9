package rig

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// PostgresPassword is the password in every Postgres's URL.
const PostgresPassword = "throw-away-password"

// SuiteDatabaseVariable holds the URL of a server on which tests keep their state, in place of SQLite.
const SuiteDatabaseVariable = "EBB_TEST_DATABASE_URL"

// Postgres is a throw-away PostgreSQL server. Its collation is not byte order, as is usual.
type Postgres struct {
	URL string

	bin, dir string
	user     *syscall.Credential // nil is our own
}

// StartPostgres makes a database with the program postgres and those beside it, and serves it at a loopback address.
func StartPostgres(postgres, address string) (_ *Postgres, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	p := &Postgres{URL: "postgres://ebb:" + PostgresPassword + "@" + address + "/postgres?sslmode=disable", bin: filepath.Dir(postgres)}
	if p.dir, err = os.MkdirTemp("", "ebb-postgres"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, p.Close())
		}
	}()
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		const nobody = 65534
		p.user = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := os.Chown(p.dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	if err := os.WriteFile(filepath.Join(p.dir, "password"), []byte(PostgresPassword), 0o644); err != nil {
		return nil, err
	}
	err = p.run("initdb", "--username=ebb", "--pwfile=password", "--auth=scram-sha-256", "--no-sync",
		"--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US")
	if err != nil {
		return nil, err
	}
	settings := fmt.Appendf(nil, "listen_addresses = '%s'\nport = %s\nunix_socket_directories = ''\nfsync = off\n"+
		"max_connections = 300\nshared_buffers = 32MB\ndynamic_shared_memory_type = mmap\n", host, port)
	if err := os.WriteFile(filepath.Join(p.dir, "data", "postgresql.auto.conf"), settings, 0o600); err != nil {
		return nil, err
	}
	return p, p.Start()
}

func (p *Postgres) run(program string, args ...string) error {
	cmd := exec.Command(filepath.Join(p.bin, program), append(args, "--pgdata=data")...)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.user}
	if output, err := cmd.CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(p.dir, "log")) // best effort
		return fmt.Errorf("%s: %w\n%s%s", cmd, err, output, log)
	}
	return nil
}

// PIDFile returns the path of a file that exists while the server runs, and starts with its process ID.
func (p *Postgres) PIDFile() string { return filepath.Join(p.dir, "data", "postmaster.pid") }

// Start starts a stopped server, and returns once it serves.
func (p *Postgres) Start() error { return p.run("pg_ctl", "start", "--log=log") }

// Stop cuts the clients off and stops the server, if it runs.
func (p *Postgres) Stop() error {
	if _, err := os.Stat(p.PIDFile()); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return p.run("pg_ctl", "stop", "--mode=fast")
}

// Close stops the server and deletes its data.
func (p *Postgres) Close() error { return errors.Join(p.Stop(), os.RemoveAll(p.dir)) }
