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

	"golang.org/x/sync/semaphore"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// patience is how long the API server or a sidecar gets to answer.
	patience = 10 * time.Second
	// maxCalls is how many calls are made at once, so that a large scale-up goes as fast as the API server can take it.
	maxCalls = 16
)

// scheme has the core group alone. The usual clientset registers every group when the program starts.
var scheme = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	s.AddKnownTypes(core.SchemeGroupVersion, &core.Pod{}, &core.PodList{}, &core.PodLogOptions{}, &core.Event{}, &core.EventList{}, &core.Secret{})
	meta.AddToGroupVersion(s, core.SchemeGroupVersion)
	return s
})

// client calls the API server about one namespace.
type client struct {
	rest      rest.Interface
	namespace string
	// Logs have slots of their own: one from a lost node takes all of its patience, and must not hold up the replacement.
	slots, logSlots *semaphore.Weighted
}

// connect reads the credentials, and makes no call.
func connect(c ebb.Cluster) (client, error) {
	cfg, err := restConfig(c)
	if err != nil {
		return client{}, err
	}
	cfg.APIPath, cfg.GroupVersion, cfg.NegotiatedSerializer = "/api", &core.SchemeGroupVersion, serializer.NewCodecFactory(scheme()).WithoutConversion()
	cfg.UserAgent, cfg.WarningHandlerWithContext = "ebb", rest.NoWarnings{}
	cfg.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON // a long list is several times quicker
	cfg.QPS = -1                                                                         // maxCalls takes its place
	api, err := rest.RESTClientFor(cfg)
	if err != nil {
		return client{}, fmt.Errorf("its credentials cannot be used: %w", err)
	}
	return client{api, c.Namespace, semaphore.NewWeighted(maxCalls), semaphore.NewWeighted(maxCalls)}, nil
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

// call makes a request about Pods.
func (c client) call(ctx context.Context, r *rest.Request) ([]byte, error) {
	return c.send(ctx, r.Resource("pods"))
}

// send makes a request. The wait for its turn does not count toward its timeout.
func (c client) send(ctx context.Context, r *rest.Request) ([]byte, error) {
	if err := c.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.slots.Release(1)
	result := r.Namespace(c.namespace).Timeout(patience).Do(ctx)
	body, _ := result.Raw() // Error has the server's own words
	return body, result.Error()
}

func (c client) create(ctx context.Context, pod *core.Pod) error {
	_, err := c.call(ctx, c.rest.Post().Body(pod))
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// delete reports whether there was such a Pod. A grace of zero removes it without waiting for its node.
func (c client) delete(ctx context.Context, name string, graceSeconds int64) (found bool, err error) {
	_, err = c.call(ctx, c.rest.Delete().Name(name).Body(&meta.DeleteOptions{GracePeriodSeconds: &graceSeconds}))
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func (c client) setActiveDeadline(ctx context.Context, name string, seconds int64) error {
	patch := fmt.Appendf(nil, `{"spec": {"activeDeadlineSeconds": %d}}`, seconds)
	_, err := c.call(ctx, c.rest.Patch(types.MergePatchType).Name(name).Body(patch))
	return err
}

// explain says why a call failed. It leaves out ports and Pod names, so that equal failures read the same and back off.
func explain(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		if apierrors.IsUnauthorized(err) {
			return "the cluster does not accept the controller's credentials"
		}
		return "the cluster says: " + withoutNames(status.Error())
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	} else if call, ok := errors.AsType[*url.Error](err); ok {
		err = call.Err
	}
	return "the cluster cannot be reached: " + err.Error()
}

var ownName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(pods|Pod|secrets|Secret) "` + namePrefix + `[^"]*"`)
})

func withoutNames(message string) string {
	return ownName().ReplaceAllStringFunc(message, func(named string) string {
		if strings.HasPrefix(strings.ToLower(named), "secret") {
			return "the Pod's Secret"
		}
		return "the Pod"
	})
}

// passingDenials come with the status of a rule that forbids a Pod, but end by themselves. The last three meet a
// namespace or a quota that has just been made, and an API server that has just started.
var passingDenials = []string{"exceeded quota", "status unknown for quota", `serviceaccount "default" not found`, "not yet ready to handle request"}

// refusal turns a failed call into the answer to a launch.
func refusal(err error) error {
	denied := apierrors.IsForbidden(err) && !docker.Mentions(err.Error(), passingDenials...)
	malformed := apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
	if denied || malformed || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err) {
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
