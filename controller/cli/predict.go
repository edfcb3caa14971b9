package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gateway"
	"github.com/ebb-serving/terraform-provider-ebb/controller/textfile"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const jsonType = "application/json"

type predictOptions struct {
	instances          []string
	route, contentType string
	timeout            time.Duration
}

func predictCommand() *cobra.Command {
	var o predictOptions
	cmd := &cobra.Command{
		Use:   "predict NAME [BODY]",
		Short: "Send a request to an endpoint, and wake it if need be",
		Long: "Send a request to an endpoint, and wake it if need be. BODY is the request itself, or @FILE; left out, it is standard input. " +
			"The reply is printed as it arrives, and byte for byte unless the output is a terminal.\n\n" + nameHelp,
		Example: `  ebb predict langid -i "Guten Morgen" -i "Buenos días"
  ebb predict langid '{"instances": ["Guten Morgen"]}'
  ebb predict chat --route /chat/completions @request.json`,
		Args: cobra.RangeArgs(1, 2),
	}
	newSession(cmd, o.run).withNames()
	flags := cmd.Flags()
	flags.StringArrayVarP(&o.instances, "instance", "i", nil, "an instance, in place of BODY: JSON, or else text; may be repeated")
	flags.StringVar(&o.route, "route", ":predict", "what follows the endpoint's URL")
	flags.StringVar(&o.contentType, "content-type", jsonType, "the body's type; with any other than JSON, its bytes are sent as they are")
	addTimeoutFlag(cmd, &o.timeout)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("route", cobra.FixedCompletions(
		[]string{":predict", ":rawPredict", ":streamRawPredict", "/chat/completions", "/completions", "/embeddings"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (o *predictOptions) run(ctx context.Context, s *session, args []string) error {
	if strings.IndexAny(o.route, ":/") != 0 {
		return usageError("--route must start with a colon or a slash, as :rawPredict and /chat/completions do")
	}
	body, err := o.body(s.cmd.InOrStdin(), args[1:])
	if err != nil {
		return err
	}
	ctx, cancel := withTimeout(ctx, o.timeout)
	defer cancel()
	endpoint, err := s.wakeEndpoint(ctx, args[0])
	if err != nil {
		return err
	}
	for told := false; ; told = true {
		reply, err := s.api.Predict(ctx, endpoint, o.route, o.contentType, body)
		if err != nil {
			return err
		}
		if reply.StatusCode < http.StatusMultipleChoices {
			return errors.Join(printReply(ctx, s.cmd.OutOrStdout(), reply), reply.Body.Close())
		}
		refusal := readRefusal(reply)
		if err := reply.Body.Close(); err != nil || refusal.Error() != gateway.NotReadyMessage {
			return refusal
		}
		// It never reached the model, so it is safe to send again.
		if !told {
			s.cmd.PrintErrln("The model is waking. The request is sent again until it is ready.")
		}
		after, _ := strconv.Atoi(reply.Header.Get("Retry-After"))
		if err := pause(ctx, time.Duration(min(max(after, 1), 5))*time.Second); err != nil {
			return err
		}
	}
}

func (o *predictOptions) body(stdin io.Reader, args []string) ([]byte, error) {
	source := stdin
	switch {
	case len(o.instances) > 0 && len(args) > 0:
		return nil, usageError("give either BODY or --instance")
	case len(o.instances) > 0:
		return envelope(o.instances)
	case len(args) == 0 || args[0] == "-":
	case strings.HasPrefix(args[0], "@"):
		file, err := os.Open(args[0][1:])
		if err != nil {
			return nil, usageError("cannot read BODY: %v", err)
		}
		defer file.Close()
		source = file
	default:
		source = strings.NewReader(args[0])
	}
	if o.contentType == jsonType { // as Notepad and PowerShell save it, too
		source = textfile.Decode(source)
	}
	body, err := io.ReadAll(io.LimitReader(source, ebb.MaxRequestBytes+1))
	switch {
	case err != nil:
		return nil, usageError("cannot read BODY: %v", err)
	case len(body) > ebb.MaxRequestBytes:
		return nil, usageError("BODY is larger than %d bytes, which no endpoint takes", ebb.MaxRequestBytes)
	case o.contentType == jsonType && !json.Valid(body):
		return nil, usageError(`BODY is not JSON: %v. Give {"instances": […]}, or @FILE, or text with --instance, or another --content-type`,
			json.Unmarshal(body, new(json.RawMessage)))
	}
	return body, nil
}

func envelope(instances []string) ([]byte, error) {
	var request struct {
		Instances []json.RawMessage `json:"instances"`
	}
	for _, text := range instances {
		instance := json.RawMessage(text)
		if !json.Valid(instance) {
			instance, _ = json.Marshal(text) // a string always encodes
		}
		request.Instances = append(request.Instances, instance)
	}
	return json.Marshal(request)
}

// wakeEndpoint returns the endpoint that a name means, once the deployment with all its traffic is awake.
// A full name is taken as it is, so that a token which may only predict needs no other call.
func (s *session) wakeEndpoint(ctx context.Context, name string) (ebb.Name, error) {
	if ebb.KindEndpoint.Check(ebb.Name(name)) == nil {
		return ebb.Name(name), nil
	}
	c, err := s.catalogue(ctx)
	if e, ok := errors.AsType[*ebb.Error](err); ok && e.HTTPStatus == http.StatusForbidden && ebb.KindEndpoint.CheckID(name) == nil {
		return ebb.KindEndpoint.Name(ebb.Location(cmp.Or(s.project, ebb.DefaultProject), ebb.DefaultLocation), name), nil
	} else if err != nil {
		return "", err
	}
	endpoint, err := c.endpoint(name)
	if err != nil {
		return "", err
	}
	for _, full := range c.byID[string(endpoint)] {
		if d := c.byName[full]; d.Percent == 100 && (d.Health == ebb.HealthAsleep || d.Health == ebb.HealthStarting) {
			if err = s.api.Wake(ctx, full); err == nil {
				_, err = s.awaitReady(ctx, full)
			}
		}
	}
	return endpoint, err
}

// readRefusal returns the gateway's own error, or else what the model said.
func readRefusal(reply *http.Response) error {
	const enough = 4 << 10
	body, _ := io.ReadAll(io.LimitReader(reply.Body, enough)) // the status is what matters
	var failure ebb.ErrorReply
	if json.Unmarshal(body, &failure) != nil || failure.Error == nil || failure.Error.Code == "" {
		return fmt.Errorf("the model answered %s: %s", reply.Status, bytes.TrimSpace(body))
	}
	if failure.Error.Code == ebb.Unavailable { // the controller itself was reached
		return exitError{failure.Error, exitFailed}
	}
	return failure.Error
}

func printReply(ctx context.Context, out io.Writer, reply *http.Response) (err error) {
	if page := display.NewPage(out); page.Terminal {
		err = layReply(page, reply.Body)
	} else {
		_, err = io.Copy(out, reply.Body)
	}
	if err != nil {
		return fmt.Errorf("the reply broke off: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// layReply prints a line at a time, so that a stream shows as it comes. A line that is JSON is indented.
func layReply(p *display.Page, body io.Reader) error {
	lines := bufio.NewScanner(body)
	for lines.Buffer(nil, ebb.MaxRequestBytes); lines.Scan(); {
		var indented bytes.Buffer
		text := lines.Text()
		if json.Indent(&indented, lines.Bytes(), "", "  ") == nil {
			text = indented.String()
		}
		for _, line := range display.Lines(text) {
			p.Line(display.Plain.Of(line))
		}
		if err := p.Flush(); err != nil {
			return err
		}
	}
	return lines.Err()
}
