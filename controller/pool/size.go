package pool

// CheckSize refuses a replica whose pool is at its max_replicas. held is every replica of the kind, by ID, and place
// returns one's pool and the replica that it replaces. A place that is being handed over counts once.
func CheckSize[R any](spec Spec, held map[string]R, place func(R) (pool, replaces string)) error {
	if spec.Settings.MaxReplicas <= 0 {
		return nil
	}
	replaced := map[string]bool{spec.Replaces: true}
	for _, r := range held {
		_, replaces := place(r)
		replaced[replaces] = true
	}
	size := 0
	for id, r := range held {
		if pool, _ := place(r); pool == spec.Pool && !replaced[id] {
			size++
		}
	}
	if size >= spec.Settings.MaxReplicas {
		return Full("it is full at max_replicas = %d", spec.Settings.MaxReplicas)
	}
	return nil
}
