package vertex_test

import (
	"testing"
	"time"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

func TestNoPartOfAQueryIsDropped(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		d.succeed("POST endpoints?endpointId=f", `{"displayName": "a;b"}`)
		holds(t, d.ok(`GET endpoints?filter=display_name="a;b"&readMask=*&$alt=json;enum-encoding=int`, ""), "endpoints.#.displayName", `["a;b"]`)
		d.refused(`GET endpoints?filter=display_name="50%"`, "", ebb.InvalidArgument, "%25")
		d.refused("PATCH endpoints/e?updateMask=description&updateMask=labels", "{}", ebb.InvalidArgument, `"updateMask" has several values`)
		d.refused("POST endpoints/e:rawPredict?$alt=json;enum-encoding=int", "bare", ebb.InvalidArgument, "with $alt the body must be")

		holds(t, d.ok("GET endpoints/e/operations?filter=done=True", ""), "operations.#", "1")
		d.refused("GET endpoints/e/operations?filter=done=yes", "", ebb.InvalidArgument, "neither true nor false")
	})
}

func TestAnUpdateWithNoMaskKeepsWhatItLeavesOut(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		d.setUp("serves")
		d.succeed("POST endpoints/e:update", `{"endpoint": {"clientConnectionConfig": {"inferenceTimeout": "120s"}}}`)
		holds(t, d.succeed("POST endpoints/e:update", `{"endpoint": {"displayName": "New"}}`), "clientConnectionConfig.inferenceTimeout", `"120s"`)
		holds(t, d.succeed("POST endpoints/e:update", `{"endpoint": {"clientConnectionConfig": {}}}`), "clientConnectionConfig", "")
		d.refused("POST endpoints/e:update", "{}", ebb.InvalidArgument, "sets no field")
	})
}

func TestHalfOfAVersionOrOfAReservationIsRefused(t *testing.T) {
	run(t, func(_ *testing.T, d door) {
		d.setUp("serves")
		d.refused("GET models/m@", "", ebb.InvalidArgument, "is not a version's ID or alias")
		d.refused("POST endpoints/e:deployModel", `{"deployedModel": {"model": "`+here+`/models/m", "dedicatedResources": {"minReplicaCount": 1,
			"machineSpec": {"reservationAffinity": {"key": "compute.googleapis.com/reservation-name", "values": ["ours"]}}}}}`,
			ebb.InvalidArgument, "must be SPECIFIC_RESERVATION")
	})
}

func TestARunningDeployShowsItsCrashes(t *testing.T) {
	run(t, func(t *testing.T, d door) {
		const failures = "metadata.genericMetadata.partialFailures"
		d.setUp(pooltest.Crashes)
		op := d.ok("POST endpoints/e:deployModel", deployment("1", ""))
		holds(t, op, failures, "")
		d.Pass(2 * time.Minute)
		rigtest.Contains(t, d.poll(op).Get(failures+".0.message").Str, "0 of 1 replicas ready", "failed to start")
	})
}
