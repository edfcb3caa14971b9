package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// patience is how long the API server or a sidecar gets to answer.
	patience = 10 * time.Second
	// The library's default of 5 calls a second would take minutes over a large scale-up.
	callsPerSecond = 200
	maxLogBytes    = 1 << 20
)

// scheme has the core group alone. The usual clientset registers every group when the program starts.
var scheme = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	s.AddKnownTypes(core.SchemeGroupVersion, &core.Pod{}, &core.PodList{}, &core.PodLogOptions{}, &core.Event{}, &core.EventList{})
	meta.AddToGroupVersion(s, core.SchemeGroupVersion)
	return s
})

// client calls the API server about one namespace.
type client struct {
	rest      rest.Interface
	namespace string
}

// connect reads the credentials, and makes no call.
func connect(c ebb.Cluster) (client, error) {
	cfg, err := restConfig(c)
	if err != nil {
		return client{}, err
	}
	cfg.APIPath, cfg.GroupVersion, cfg.NegotiatedSerializer = "/api", &core.SchemeGroupVersion, serializer.NewCodecFactory(scheme()).WithoutConversion()
	cfg.UserAgent, cfg.QPS, cfg.Burst, cfg.WarningHandlerWithContext = "ebb", callsPerSecond, 2*callsPerSecond, rest.NoWarnings{}
	api, err := rest.RESTClientFor(cfg)
	if err != nil {
		return client{}, fmt.Errorf("its credentials cannot be used: %w", err)
	}
	return client{api, c.Namespace}, nil
}

func restConfig(c ebb.Cluster) (*rest.Config, error) {
	if c.Kubeconfig == "" {
		cfg, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("the controller does not run in a cluster. Set kubernetes.kubeconfig")
		}
		return cfg, err
	}
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: c.Kubeconfig}
	file, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("its kubeconfig cannot be read: %w", err)
	}
	// Unlike the usual loader, this one never falls back on the cluster that the controller runs in.
	cfg, err := clientcmd.NewNonInteractiveClientConfig(*file, c.Context, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("its kubeconfig cannot be used: %w", err)
	}
	return cfg, nil
}

func (c client) pods(r *rest.Request) *rest.Request {
	return r.Namespace(c.namespace).Resource("pods").Timeout(patience)
}

func (c client) create(ctx context.Context, pod *core.Pod) error {
	err := c.pods(c.rest.Post()).Body(pod).Do(ctx).Error()
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// delete reports whether there was such a Pod. A grace of zero removes it without waiting for its node.
func (c client) delete(ctx context.Context, name string, graceSeconds int64) (found bool, err error) {
	err = c.pods(c.rest.Delete()).Name(name).Body(&meta.DeleteOptions{GracePeriodSeconds: &graceSeconds}).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func (c client) setActiveDeadline(ctx context.Context, name string, seconds int64) error {
	patch := fmt.Appendf(nil, `{"spec": {"activeDeadlineSeconds": %d}}`, seconds)
	return c.pods(c.rest.Patch(types.MergePatchType)).Name(name).Body(patch).Do(ctx).Error()
}

func (c client) logs(ctx context.Context, name, container string, lines int) ([]string, error) {
	options := &core.PodLogOptions{Container: container, TailLines: new(int64(lines)), LimitBytes: new(int64(maxLogBytes))}
	text, err := c.pods(c.rest.Get()).Name(name).SubResource("log").VersionedParams(options, runtime.NewParameterCodec(scheme())).DoRaw(ctx)
	switch {
	case apierrors.IsNotFound(err), apierrors.IsBadRequest(err): // it is gone, or has not started
		return nil, nil
	case err != nil || len(text) == 0:
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n"), nil
}

// explain says why a call failed. It leaves out ports and Pod names, so that equal failures read the same and back off.
func explain(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		if apierrors.IsUnauthorized(err) {
			return "the cluster does not accept the controller's credentials"
		}
		return "the cluster says: " + podInMessage().ReplaceAllString(status.Error(), "the Pod")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	} else if call, ok := errors.AsType[*url.Error](err); ok {
		err = call.Err
	}
	return "the cluster cannot be reached: " + err.Error()
}

var podInMessage = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(pods|Pod) "` + namePrefix + `[^"]*"`) })

// refusal turns a failed call into the answer to a launch.
func refusal(err error) error {
	denied := apierrors.IsForbidden(err) && !strings.Contains(err.Error(), "exceeded quota")
	if denied || apierrors.IsUnauthorized(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsNotFound(err) {
		return pool.Unfit("%s", explain(err))
	}
	return pool.Full("%s", explain(err))
}

// mayHaveWorked reports whether a call could have taken effect in spite of its error.
func mayHaveWorked(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.Status().Code >= 500
	}
	op, ok := errors.AsType[*net.OpError](err)
	return !ok || op.Op != "dial"
}
