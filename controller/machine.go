package controller

import (
	"errors"
	"log/slog"
	"math"
	"path/filepath"

	"github.com/ebb-serving/terraform-provider-ebb/controller/artifact"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/local"
)

// maxCacheGB keeps the size in bytes well within an int64.
const maxCacheGB = 1 << 30

// machineConfig sets up the replicas that run on this machine, whether for a controller or for an agent.
func machineConfig(dir DataDir, supervisor []string, cacheGB float64, log *slog.Logger) (local.Config, error) {
	if !(cacheGB >= 0 && cacheGB <= maxCacheGB) {
		return local.Config{}, errors.New("--cache-gb must be a positive number of gigabytes")
	}
	return local.Config{
		Dir: filepath.Join(string(dir), "replicas"), Supervisor: supervisor, Log: log,
		Artifacts: artifact.Config{MaxBytes: int64(math.Ceil(cacheGB * (1 << 30)))},
	}, nil
}
