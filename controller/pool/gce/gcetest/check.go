package gcetest

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/api/compute/v1"
)

// decode reads an insert, lays it over its template, and refuses what Google's definition or guides say it would.
func (s *Server) decode(r request) (instance compute.Instance, _ Fault) {
	query, body := r.URL.Query(), r.body
	if id, err := uuid.Parse(query.Get("requestId")); query.Has("requestId") && (err != nil || id == uuid.Nil) {
		return instance, invalid("Invalid value for field 'requestId'. It must be a valid UUID.")
	}
	if path, _, _ := strings.Cut(query.Get("sourceInstanceTemplate"), "?"); path != "" {
		if s.conditions.Templates[path] == nil {
			return instance, missing(path)
		}
		template, _ := encode(s.conditions.Templates[path])
		body = mergePatch(template, body)
	}
	if err := json.Unmarshal(body, &instance); err != nil {
		return instance, invalid("Invalid JSON payload received: %v", err)
	}
	instance.Scheduling = cmp.Or(instance.Scheduling, &compute.Scheduling{})
	if problem := cmp.Or(checkMachine(instance, r.zone), checkScheduling(instance)); problem != "" {
		return instance, invalid("%s", problem)
	}
	return instance, Fault{}
}

// mergePatch is RFC 7396.
func mergePatch(target, patch json.RawMessage) json.RawMessage {
	var changes map[string]json.RawMessage
	if json.Unmarshal(patch, &changes) != nil {
		return patch
	}
	merged := map[string]json.RawMessage{}
	_ = json.Unmarshal(target, &merged) // what is not an object is replaced by one
	for key, value := range changes {
		if string(value) == "null" {
			delete(merged, key)
		} else {
			merged[key] = mergePatch(merged[key], value)
		}
	}
	data, _ := encode(merged)
	return data
}

var (
	resourceName = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)
	label        = regexp.MustCompile(`^[a-z][-_a-z0-9]{0,62}=[-_a-z0-9]{0,63}$`)
	gpuSeries    = regexp.MustCompile(`/machineTypes/[ag][0-9]`)
)

func hasGPUs(i compute.Instance) bool {
	return len(i.GuestAccelerators) > 0 || gpuSeries.MatchString(i.MachineType)
}

func checkMachine(i compute.Instance, zone string) string {
	for key, value := range i.Labels {
		if !label.MatchString(key + "=" + value) {
			return "Invalid value for field 'resource.labels': " + key
		}
	}
	switch {
	case !resourceName.MatchString(i.Name):
		return "Invalid value for field 'resource.name': " + i.Name
	case !strings.Contains(i.MachineType, "zones/"+zone+"/machineTypes/"):
		return "Invalid value for field 'resource.machineType': " + i.MachineType
	case !slices.ContainsFunc(i.Disks, func(d *compute.AttachedDisk) bool { return d.Boot }):
		return "Invalid value for field 'resource.disks'. No boot disk is specified."
	case len(i.NetworkInterfaces) == 0:
		return "Invalid value for field 'resource.networkInterfaces'. At least one network interface is required."
	case len(i.GuestAccelerators) > 0 && !strings.Contains(i.MachineType, "/n1-") && !strings.Contains(i.MachineType, "/custom-"):
		return "The machine type and the accelerators are not compatible."
	}
	return ""
}

func checkScheduling(i compute.Instance) string {
	s, affinity := i.Scheduling, cmp.Or(i.ReservationAffinity, &compute.ReservationAffinity{})
	flex, specific := s.ProvisioningModel == "FLEX_START", affinity.ConsumeReservationType == "SPECIFIC_RESERVATION"
	preemptible := flex || s.ProvisioningModel == "SPOT"
	within := func(d *compute.Duration, shortest, longest time.Duration) bool {
		return d != nil && durationOf(d) >= shortest && durationOf(d) <= longest
	}
	wait := cmp.Or(i.Params, &compute.InstanceParams{}).RequestValidForDuration
	switch {
	case (hasGPUs(i) || preemptible) && s.OnHostMaintenance != "TERMINATE":
		return "This instance does not support live migration."
	case s.ProvisioningModel == "SPOT" && *cmp.Or(s.AutomaticRestart, new(false)):
		return "Spot instances cannot be restarted automatically."
	case s.Preemptible && s.ProvisioningModel != "SPOT" && s.ProvisioningModel != "":
		return "The provisioning model contradicts preemptible."
	case s.MaxRunDuration != nil && s.TerminationTime != "":
		return "maxRunDuration and terminationTime cannot both be set."
	case s.MaxRunDuration != nil && (s.InstanceTerminationAction == "" || !within(s.MaxRunDuration, 30*time.Second, 120*24*time.Hour)):
		return "maxRunDuration must be from 30 seconds to 120 days, and needs a termination action."
	case flex && !within(s.MaxRunDuration, 10*time.Minute, 7*24*time.Hour):
		return "A Flex-start instance needs a maxRunDuration from 10 minutes to 7 days."
	case wait != nil && (!flex || !within(wait, 90*time.Second, 2*time.Hour)):
		return "requestValidForDuration is for Flex-start instances, and must be from 90 seconds to 2 hours."
	case (flex && affinity.ConsumeReservationType != "NO_RESERVATION") || (preemptible && specific):
		return "This provisioning model cannot consume a reservation."
	case specific != (affinity.Key != "") || specific != (len(affinity.Values) > 0):
		return "A key and values go with SPECIFIC_RESERVATION, and with nothing else."
	}
	return ""
}
