package cli

import (
	"errors"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

// The exit codes. Scripts depend on them.
const (
	exitFailed = iota + 1
	exitUsage
	exitNotFound
	exitDenied
	exitUnreachable
	exitUnhealthy
	exitTimeout
)

const exitCodeHelp = `Exit codes:
  1  failed                            5  the controller cannot be reached
  2  bad usage, or an ambiguous name   6  something is unhealthy (status --check, doctor)
  3  not found                         7  timed out
  4  no token, or not allowed`

// exitError is an error with an exit code of its own.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// Execute runs the root command, reports its error, and returns the exit code.
func Execute(root *cobra.Command) int {
	// Cobra's own errors have no type, but all of them come before a command starts.
	started := false
	root.SilenceErrors = true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	page, code := display.NewPage(root.ErrOrStderr()), exitCode(err)
	lines := display.Lines(err.Error())
	page.Line(display.Bad.Of("Error: "), display.Plain.Of(lines[0]))
	for _, line := range lines[1:] {
		page.Line(display.Plain.Of(line))
	}
	if !started {
		code = exitUsage
		page.Line(display.Faint.Sprintf("See `%s --help`.", cmd.CommandPath()))
	}
	_ = page.Flush() // there is nowhere else to say so
	return code
}

func exitCode(err error) int {
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	switch code := ebb.CodeOf(err); {
	case code == ebb.InvalidArgument:
		return exitUsage
	case code == ebb.NotFound:
		return exitNotFound
	case denied(err):
		return exitDenied
	case code == ebb.Unavailable:
		return exitUnreachable
	case code == ebb.DeadlineExceeded:
		return exitTimeout
	}
	return exitFailed
}

func denied(err error) bool {
	e, ok := errors.AsType[*ebb.Error](err)
	return ok && (e.HTTPStatus == http.StatusUnauthorized || e.HTTPStatus == http.StatusForbidden)
}

func usageError(format string, args ...any) error {
	return ebb.Errorf(ebb.InvalidArgument, format, args...)
}
