package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/ebb-serving/terraform-provider-ebb/controller"
	"github.com/ebb-serving/terraform-provider-ebb/controller/cli/display"
	"github.com/ebb-serving/terraform-provider-ebb/controller/gpu"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local/docker"
)

const (
	gigabyte = 1 << 30
	// Below the first, writes are about to fail. Below the second, few models can be downloaded.
	noDisk, lowDisk = gigabyte / 4, 5 * gigabyte
)

// checkMachine checks what replicas need here. serves is the address of the controller, if one has answered.
func checkMachine(ctx context.Context, dir controller.DataDir, listen []string, serves string) []finding {
	return slices.Concat([]finding{checkDocker(ctx)}, checkGPUs(gpu.Discover()), []finding{checkFolder(dir)}, checkPorts(listen, serves))
}

func checkDocker(ctx context.Context) finding {
	const check = "Docker"
	engine, err := docker.Connect("")
	if err != nil {
		return failed.on(check, "%v. Unset it, or point it at this machine's engine.", err)
	}
	defer engine.Close()
	socket := strings.TrimPrefix(engine.Host(), "unix://")
	if _, err := os.Stat(socket); errors.Is(err, fs.ErrNotExist) {
		return absent.on(check, "there is no engine at %s, so only models without an image can run here", socket)
	}
	ctx, cancel := patiently(ctx)
	defer cancel()
	if err := engine.Ping(ctx); err != nil {
		return warned.on(check, "models with an image cannot run here. Start the engine, and let this user use %s: %v", socket, cmp.Or(context.Cause(ctx), err))
	}
	return passed.on(check, "the engine at %s answers", socket)
}

func checkGPUs(found gpu.Inventory) (findings []finding) {
	const check = "GPU driver"
	switch {
	case len(found.Devices) == 0 && (found.Missing == "" || strings.Contains(found.Missing, "not found") || runtime.GOOS != "linux"):
		return []finding{absent.on(check, "no GPU can be given out here: %s", cmp.Or(found.Missing, "NVIDIA's driver lists none"))}
	case found.Missing != "":
		findings = append(findings, warned.on(check, "%s", found.Missing))
	}
	for _, d := range found.Devices {
		check := fmt.Sprint("GPU ", d.Index)
		switch busy, err := found.Driver.Utilisation(d.UUID); {
		case errors.Is(err, gpu.ErrBroken):
			findings = append(findings, failed.on(check, "%v. See nvidia-smi and the kernel's log.", err))
		case err != nil:
			findings = append(findings, warned.on(check, "%v, so nothing can scale on its duty cycle", err))
		default:
			findings = append(findings, passed.on(check, "%s, %s%% busy; ask for it as %s", d.Name, display.Number(busy), d.AcceleratorType()))
		}
	}
	return findings
}

func checkFolder(dir controller.DataDir) finding {
	const check = "Data folder"
	if _, err := os.Stat(string(dir)); errors.Is(err, fs.ErrNotExist) {
		return absent.on(check, "%s does not exist; `ebb serve` makes it", dir)
	}
	if token, err := os.Stat(dir.TokenFile()); err == nil && token.Mode().Perm()&0o077 != 0 {
		return failed.on(check, "other users may read or write the admin token. Run chmod 600 %s, and `ebb admin reset-token`.", dir.TokenFile())
	}
	space, err := disk.Usage(string(dir))
	if err != nil {
		return warned.on(check, "cannot tell how much of the disk under %s is free: %v", dir, err)
	}
	free := fmt.Sprintf("%s has %s GB free", dir, display.Number(float64(space.Free)/gigabyte))
	switch {
	case space.Free < noDisk:
		return failed.on(check, "%s. Make room, or the state cannot be written.", free)
	case space.Free < lowDisk:
		return warned.on(check, "%s, which is little for artifacts and logs", free)
	}
	return passed.on(check, "%s", free)
}

// checkPorts only listens, for a moment. It connects to nothing.
func checkPorts(listen []string, serves string) []finding {
	const check = "Ports"
	canListen := func(address string) error {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		return listener.Close()
	}
	findings := []finding{passed.on(check, "replicas can listen on loopback")}
	if err := canListen("127.0.0.1:0"); err != nil {
		findings[0] = failed.on(check, "replicas cannot listen on loopback: %v", err)
	}
	for _, address := range listen {
		if address == serves {
			findings = append(findings, passed.on(check, "%s is the controller's", address))
		} else if err := canListen(address); err != nil {
			findings = append(findings, failed.on(check, "%v. Stop what uses it, or give Ebb another --listen.", err))
		} else {
			findings = append(findings, passed.on(check, "%s is free", address))
		}
	}
	return findings
}
