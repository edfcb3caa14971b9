package gce

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"

	"github.com/ebb-serving/terraform-provider-ebb/controller/wakeup"
)

// URLVariable replaces https://compute.googleapis.com as the address of the API. An http:// one is sent no credentials.
const URLVariable = "EBB_COMPUTE_URL"

const (
	callTimeout  = time.Minute
	waitTimeout  = 3 * time.Minute // Google ends a wait for an operation after two
	consoleBytes = 64 << 10
)

// cloud is Google's Compute API. Until it is first used, it looks for no credentials and calls nobody.
type cloud struct {
	transport http.RoundTripper
	pause     time.Duration // before a call is repeated

	mu      sync.Mutex
	service *compute.Service
}

var errNoCredentials = errors.New("the controller has no usable Google credentials. " +
	"Set GOOGLE_APPLICATION_CREDENTIALS, or run gcloud auth application-default login")

// replaced reports whether a stand-in answers in Google's place.
func (c *cloud) replaced() bool {
	return c.transport != nil || strings.HasPrefix(os.Getenv(URLVariable), "http://")
}

// connect tries again after a failure, so that credentials can be put in place without a restart.
func (c *cloud) connect(ctx context.Context) (*compute.Service, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.service != nil {
		return c.service, nil
	}
	options, transport := []option.ClientOption{option.WithScopes(compute.ComputeScope)}, c.transport
	if address := os.Getenv(URLVariable); address != "" {
		u, err := url.Parse(address)
		if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return nil, fmt.Errorf("%s is not an address such as https://compute.googleapis.com", URLVariable)
		}
		options = append(options, option.WithEndpoint(u.JoinPath("compute/v1/").String()))
		if u.Scheme == "http" && transport == nil {
			transport = http.DefaultTransport
		}
	}
	if transport != nil {
		options = append(options, option.WithHTTPClient(&http.Client{Transport: transport}))
	}
	service, err := compute.NewService(context.WithoutCancel(ctx), options...) // it renews tokens under this context
	if err != nil {
		return nil, errNoCredentials // err can quote the key file
	}
	c.service = service
	return service, nil
}

func call[T any](ctx context.Context, c *cloud, timeout time.Duration, do func(context.Context, *compute.Service) (*T, error)) (*T, error) {
	service, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return do(ctx, service)
}

// insert asks for a VM. Google ignores a repeat, and answers it with the first one's operation.
func (c *cloud) insert(ctx context.Context, v vm, instance *compute.Instance, template string) (*compute.Operation, error) {
	return call(ctx, c, callTimeout, func(ctx context.Context, s *compute.Service) (*compute.Operation, error) {
		insert := s.Instances.Insert(v.Project, v.Zone, instance).RequestId(v.RequestID).Context(ctx)
		if template != "" {
			insert.SourceInstanceTemplate(template)
		}
		return insert.Do()
	})
}

// get returns nil if there is no such VM.
func (c *cloud) get(ctx context.Context, v vm) (*compute.Instance, error) {
	instance, err := call(ctx, c, callTimeout, func(ctx context.Context, s *compute.Service) (*compute.Instance, error) {
		return s.Instances.Get(v.Project, v.Zone, v.Name).Context(ctx).Do()
	})
	if notFound(err) {
		return nil, nil
	}
	return instance, err
}

// delete returns when Google says that it has deleted the VM, or has none.
func (c *cloud) delete(ctx context.Context, v vm) error {
	op, err := call(ctx, c, callTimeout, func(ctx context.Context, s *compute.Service) (*compute.Operation, error) {
		return s.Instances.Delete(v.Project, v.Zone, v.Name).Context(ctx).Do()
	})
	if err == nil {
		err = c.await(ctx, v.location, op.Name)
	}
	if notFound(err) {
		return nil
	}
	return err
}

// await returns when an operation is done: with an *operationError if it failed, or any other if a call did.
func (c *cloud) await(ctx context.Context, at location, name string) error {
	for {
		op, err := call(ctx, c, waitTimeout, func(ctx context.Context, s *compute.Service) (*compute.Operation, error) {
			return s.ZoneOperations.Wait(at.Project, at.Zone, name).Context(ctx).Do()
		})
		switch {
		case err != nil:
			return err
		case op.Status == "DONE":
			return failureOf(op)
		case !wakeup.Sleep(ctx, c.pause): // an overloaded server may not wait at all
			return ctx.Err()
		}
	}
}

// underway reports whether the VM's create is still going on.
func (c *cloud) underway(ctx context.Context, v vm) (bool, error) {
	if v.Operation == "" {
		return false, nil
	}
	op, err := call(ctx, c, callTimeout, func(ctx context.Context, s *compute.Service) (*compute.Operation, error) {
		return s.ZoneOperations.Get(v.Project, v.Zone, v.Operation).Context(ctx).Do()
	})
	if notFound(err) {
		return false, nil
	}
	return err == nil && op.Status != "DONE", err
}

// list returns a zone's VMs that carry a controller's label.
func (c *cloud) list(ctx context.Context, at location, controller string) (found []*compute.Instance, err error) {
	_, err = call(ctx, c, callTimeout, func(ctx context.Context, s *compute.Service) (*struct{}, error) {
		return nil, s.Instances.List(at.Project, at.Zone).Filter(fmt.Sprintf("labels.%s = %q", ControllerLabel, controller)).
			Pages(ctx, func(page *compute.InstanceList) error {
				found = append(found, page.Items...)
				return nil
			})
	})
	return found, err
}

// template reads an instance template by its path, projects/P/(global|regions/R)/instanceTemplates/NAME.
func (c *cloud) template(ctx context.Context, path string) (*compute.InstanceTemplate, error) {
	path, _, _ = strings.Cut(path, "?")
	parts := strings.Split(path, "/")
	project, name := parts[1], parts[len(parts)-1]
	return call(ctx, c, callTimeout, func(ctx context.Context, s *compute.Service) (*compute.InstanceTemplate, error) {
		if parts[2] == "regions" {
			return s.RegionInstanceTemplates.Get(project, parts[3], name).Context(ctx).Do()
		}
		return s.InstanceTemplates.Get(project, name).Context(ctx).Do()
	})
}

// console returns the end of what a VM wrote to its serial port.
func (c *cloud) console(ctx context.Context, v vm) (string, error) {
	output, err := call(ctx, c, callTimeout, func(ctx context.Context, s *compute.Service) (*compute.SerialPortOutput, error) {
		return s.Instances.GetSerialPortOutput(v.Project, v.Zone, v.Name).Start(-consoleBytes).Context(ctx).Do()
	})
	if err != nil {
		return "", err
	}
	return output.Contents, nil
}
