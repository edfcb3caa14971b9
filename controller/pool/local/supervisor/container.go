package supervisor

import (
	"context"
	"os"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
)

const (
	// startPatience allows for an engine that is busy unpacking another image.
	startPatience = 5 * time.Minute
	// enginePatience is how long a supervisor that is to end waits for the engine.
	enginePatience = 10 * time.Second
)

func (f Folder) runContainer(job Job, signals <-chan os.Signal) Exit {
	engine, err := docker.Connect(job.Container.Host)
	if err != nil {
		return Exit{Message: err.Error()}
	}
	defer engine.Close()
	// Errors are dropped: killing repeats, and the controller removes the container once more.
	try := func(call func(context.Context, string) error, argument string) {
		ctx, cancel := context.WithTimeout(context.Background(), enginePatience)
		defer cancel()
		_ = call(ctx, argument)
	}
	defer try(engine.Remove, job.Container.Name)

	starting, cancel := context.WithTimeout(context.Background(), startPatience)
	defer cancel()
	log := newRedactor(newLog(f), job.Secrets)
	defer log.flush(0)
	container, err := engine.Start(starting, *job.Container, log)
	if err == nil {
		err = os.WriteFile(f.Path(startedFile), nil, 0o600)
	}
	if err != nil {
		return Exit{Message: "its container cannot be started: " + err.Error(), Unstartable: docker.IsHopeless(err)}
	}

	waiting, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	result, ended := make(chan string, 1), make(chan struct{})
	go func() {
		result <- container.Wait(waiting)
		close(ended)
	}()
	return Exit{Message: f.supervise(job, signals, running{
		result: result, ended: ended,
		terminate: func() { try(container.Signal, "SIGTERM") },
		kill: func() {
			time.AfterFunc(enginePatience, giveUp)
			try(container.Signal, "SIGKILL")
		},
	})}
}

// ContainerStarted reports whether the job's container has been started.
func (f Folder) ContainerStarted() bool { return f.has(startedFile) }
