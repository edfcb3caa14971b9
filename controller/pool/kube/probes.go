package kube

import (
	"cmp"
	"math"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func httpGet(port int, route string) *core.HTTPGetAction {
	return &core.HTTPGetAction{Port: intstr.FromInt(port), Path: route}
}

// addProbes has the kubelet probe the server, which it does with or without a controller.
//
// Every server gets a startup probe, if need be its health probe, at the shortest period that there is. So a start is
// noticed within a second, and liveness checks wait for it however long the model loads.
func (p plan) addProbes(c *core.Container, env ebb.Env) (err error) {
	convert := func(from ebb.Probe) *core.Probe {
		to := &core.Probe{
			InitialDelaySeconds: int32(math.Ceil(from.InitialDelay.Std().Seconds())),
			PeriodSeconds:       int32(seconds(from.Period.Std())), TimeoutSeconds: int32(seconds(from.Timeout.Std())),
			FailureThreshold: int32(from.FailureThreshold), SuccessThreshold: 1,
		}
		switch {
		case len(from.Exec) > 0:
			command, expandErr := env.ExpandAll(from.Exec)
			to.Exec, err = &core.ExecAction{Command: literals(command)}, cmp.Or(err, expandErr)
		case from.HTTPGet != "":
			to.HTTPGet = httpGet(p.terms.Port, from.HTTPGet)
		case from.GRPC != nil:
			to.GRPC = &core.GRPCAction{Port: int32(p.terms.Port), Service: &from.GRPC.Service}
		default:
			to.TCPSocket = &core.TCPSocketAction{Port: intstr.FromInt(p.terms.Port)}
		}
		return to
	}

	health := p.model.Health(p.model.Routes(p.Deployment))
	c.ReadinessProbe = convert(health)
	c.ReadinessProbe.SuccessThreshold = int32(health.SuccessThreshold)

	startup, patience := health, int64(math.MaxInt32)
	if own := p.model.StartupProbe; own != nil {
		// Only a threshold that the model sets cuts a start short.
		if startup = own.WithDefaults(); own.FailureThreshold > 0 {
			patience = min(int64(own.FailureThreshold)*seconds(startup.Period.Std()), patience)
		}
	}
	c.StartupProbe = convert(startup)
	c.StartupProbe.PeriodSeconds, c.StartupProbe.FailureThreshold = 1, int32(patience)

	if liveness, ok := p.model.Liveness(); ok {
		c.LivenessProbe = convert(liveness)
	}
	return err
}
