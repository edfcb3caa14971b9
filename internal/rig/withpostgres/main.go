// Command withpostgres runs tests with their state on a throw-away PostgreSQL: withpostgres POSTGRES COMMAND [ARG...]
package main

import (
	"errors"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: withpostgres POSTGRES COMMAND [ARG...]")
	}
	// The command gets these too, and the server must be stopped after it.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM)
	if err := run(os.Args[1], exec.Command(os.Args[2], os.Args[3:]...)); err != nil {
		log.Fatal(err)
	}
}

func run(postgres string, cmd *exec.Cmd) error {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	if err := free.Close(); err != nil {
		return err
	}
	server, err := rig.StartPostgres(postgres, free.Addr().String())
	if err != nil {
		return err
	}
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), rig.SuiteDatabaseVariable+"="+server.URL), os.Stdout, os.Stderr
	return errors.Join(cmd.Run(), server.Close())
}
