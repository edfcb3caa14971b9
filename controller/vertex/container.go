package vertex

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	pb "cloud.google.com/go/aiplatform/apiv1beta1/aiplatformpb"

	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

func toContainer(spec *pb.ModelContainerSpec) (ebb.Container, error) {
	c := ebb.Container{
		Image: spec.ImageUri, Command: spec.Command, Args: spec.Args,
		Env:          mapAll(spec.Env, func(e *pb.EnvVar) ebb.EnvVar { return ebb.EnvVar{Name: e.Name, Value: e.Value} }),
		PredictRoute: spec.PredictRoute, HealthRoute: spec.HealthRoute, InvokeRoutePrefix: spec.InvokeRoutePrefix,
		SharedMemorySizeMB: int(spec.SharedMemorySizeMb),
	}
	if len(spec.Ports) > 0 { // Vertex AI too uses only the first
		c.Port = int(spec.Ports[0].ContainerPort)
	}
	var broken ebb.Violations
	probe := func(field string, p *pb.Probe) *ebb.Probe {
		broken.Check("container_spec."+field, checkProbeTarget(p, c.ImagePort()))
		return toProbe(p)
	}
	c.StartupProbe = probe("startup_probe", spec.StartupProbe)
	c.HealthProbe = probe("health_probe", spec.HealthProbe)
	c.LivenessProbe = probe("liveness_probe", spec.LivenessProbe)
	return c, broken.Err()
}

// checkProbeTarget refuses a probe of anything but the server's own port, which is all that Ebb reaches.
func checkProbeTarget(p *pb.Probe, port int) error {
	if probed := cmp.Or(p.GetHttpGet().GetPort(), p.GetTcpSocket().GetPort(), p.GetGrpc().GetPort()); probed != 0 && int(probed) != port {
		return fmt.Errorf("its port is %d, and Ebb probes only the port that serves, %d", probed, port)
	}
	if scheme := p.GetHttpGet().GetScheme(); scheme != "" && !strings.EqualFold(scheme, "HTTP") {
		return fmt.Errorf("its scheme is %.20q, and Ebb probes only over HTTP", scheme)
	}
	return nil
}

func toProbe(p *pb.Probe) *ebb.Probe {
	if p == nil {
		return nil
	}
	seconds := func(n int32) ebb.Duration { return ebb.Duration(time.Duration(n) * time.Second) }
	out := &ebb.Probe{
		Exec: p.GetExec().GetCommand(), TCPSocket: p.GetTcpSocket() != nil,
		InitialDelay: seconds(p.InitialDelaySeconds), Period: seconds(p.PeriodSeconds), Timeout: seconds(p.TimeoutSeconds),
		FailureThreshold: int(p.FailureThreshold), SuccessThreshold: int(p.SuccessThreshold),
	}
	if get := p.GetHttpGet(); get != nil {
		out.HTTPGet = cmp.Or(get.Path, "/")
	}
	if p.GetGrpc() != nil {
		out.GRPC = &ebb.GRPCProbe{Service: p.GetGrpc().Service}
	}
	return out
}

func fromContainer(c ebb.Container) *pb.ModelContainerSpec {
	spec := &pb.ModelContainerSpec{
		ImageUri: c.Image, Command: c.Command, Args: c.Args,
		Env:          mapAll(c.Env, func(e ebb.EnvVar) *pb.EnvVar { return &pb.EnvVar{Name: e.Name, Value: e.Value} }),
		PredictRoute: c.PredictRoute, HealthRoute: c.HealthRoute, InvokeRoutePrefix: c.InvokeRoutePrefix,
		SharedMemorySizeMb: int64(c.SharedMemorySizeMB),
		StartupProbe:       fromProbe(c.StartupProbe), HealthProbe: fromProbe(c.HealthProbe), LivenessProbe: fromProbe(c.LivenessProbe),
	}
	if c.Port != 0 {
		spec.Ports = []*pb.Port{{ContainerPort: int32(c.Port)}}
	}
	return spec
}

func fromProbe(p *ebb.Probe) *pb.Probe {
	if p == nil {
		return nil
	}
	seconds := func(d ebb.Duration) int32 { return int32(math.Ceil(d.Std().Seconds())) }
	out := &pb.Probe{
		InitialDelaySeconds: seconds(p.InitialDelay), PeriodSeconds: seconds(p.Period), TimeoutSeconds: seconds(p.Timeout),
		FailureThreshold: int32(p.FailureThreshold), SuccessThreshold: int32(p.SuccessThreshold),
	}
	switch {
	case p.HTTPGet != "":
		out.ProbeType = &pb.Probe_HttpGet{HttpGet: &pb.Probe_HttpGetAction{Path: p.HTTPGet}}
	case p.TCPSocket:
		out.ProbeType = &pb.Probe_TcpSocket{TcpSocket: &pb.Probe_TcpSocketAction{}}
	case p.GRPC != nil:
		out.ProbeType = &pb.Probe_Grpc{Grpc: &pb.Probe_GrpcAction{Service: p.GRPC.Service}}
	default:
		out.ProbeType = &pb.Probe_Exec{Exec: &pb.Probe_ExecAction{Command: p.Exec}}
	}
	return out
}
