package gce_test

import (
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/auth"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"

	"github.com/ebb-serving/terraform-provider-ebb/controller/pool"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/gce/gcetest"
	"github.com/ebb-serving/terraform-provider-ebb/controller/pool/pooltest"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

const zoneA, zoneB = gcetest.ZoneA, gcetest.ZoneB

func TestStockedOutZoneIsPassedOverAndBackedOff(t *testing.T) {
	simulate(t, func(w *world) {
		w.outOfStock(zoneA)
		w.cloud.Set(func(c *gcetest.Conditions) { c.CreateTime = 10 * time.Second })
		w.launch("a")
		rigtest.Contains(w.t, w.status("a").Message,
			"waiting for a VM in us-central1-b; zone us-central1-a is out of stock for on-demand g2-standard-4 with 1 NVIDIA_L4")

		w.outOfStock()
		if vm := w.run("b"); vm.Zone != zoneB || !slices.Equal(w.asked(), []string{zoneA, zoneB, zoneB}) {
			w.t.Errorf("the next VM is in %s, after asking %v", vm.Zone, w.asked())
		}
		if vm := w.run("c"); vm.Zone != zoneA {
			w.t.Errorf("after the back-off, a VM is in %s", vm.Zone)
		}
	})
}

func TestStockOutEverywhereRefusesForLongerEachTime(t *testing.T) {
	simulate(t, func(w *world) {
		w.outOfStock(zoneA, zoneB)
		for i, wait := range []time.Duration{30 * time.Second, time.Minute, 2 * time.Minute, 4 * time.Minute, 5 * time.Minute, 5 * time.Minute} {
			id := string(rune('a' + i))
			w.launch(id)
			w.launch(id + "-twin") // refused together, which counts once
			status := w.await(id, pool.Exited)
			if !status.Refused || status.Hopeless || !status.HostTime.IsZero() {
				w.t.Errorf("got %+v", status)
			}
			rigtest.Contains(w.t, status.Message, "zone us-central1-a is out of stock", "zone us-central1-b is out of stock")
			w.pass(wait - time.Second)
			w.wantRefusal(false, status.Message)
			w.pass(time.Second)
		}
		w.wantVMs(0)
		if len(w.fleet.hosts) > 0 {
			w.t.Errorf("tokens are still out for %v", w.fleet.hosts)
		}
	})
}

func TestStockOutOfOneMachineSaysNothingOfAnother(t *testing.T) {
	simulate(t, func(w *world) {
		w.outOfStock(zoneA, zoneB)
		w.launch("a")
		w.await("a", pool.Exited)
		w.outOfStock()
		w.launch("b", machine(ebb.MachineSpec{MachineType: "a2-highgpu-1g"}))
		w.launch("c", spot)
		w.wantVMs(2)
	})
}

func TestQuotaErrorNamesTheQuotaAndItsLimit(t *testing.T) {
	simulate(t, func(w *world) {
		w.cloud.Set(func(c *gcetest.Conditions) { c.Quota = new(1) })
		w.run("a")
		w.launch("b")
		const want = `Google Cloud project "acme" has used up its quota of 1 instances in us-central1. Ask Google to raise it`
		if status := w.await("b", pool.Exited); !status.Refused || status.Message != want {
			w.t.Errorf("got %+v", status)
		}
		w.wantRefusal(false, want)
	})
}

func TestFailedCreateIsPutInPlainWords(t *testing.T) {
	for name, c := range map[string]struct {
		fault gcetest.Fault
		never bool
		says  string
	}{
		"credentials": {gcetest.Fault{Status: 401}, true, "the controller's Google credentials were rejected"},
		"permission": {gcetest.Fault{Status: 403, Reason: "forbidden", Message: "Required 'compute.instances.create' permission"}, true,
			`denies the controller access in project "acme": Required 'compute.instances.create' permission`},
		"image":           {gcetest.Fault{Status: 404, Message: "The resource 'serving' was not found"}, true, "refuses the request: The resource 'serving'"},
		"quoted script":   {gcetest.Fault{Status: 400, Message: "Invalid value 'ebbjoin.h.p.SECRET'"}, true, "Invalid value '[join token]'"},
		"quota":           {gcetest.Fault{Status: 403, Reason: "quotaExceeded", Message: "Quota 'CPUS' exceeded."}, false, "is out of quota: Quota 'CPUS' exceeded"},
		"rate":            {gcetest.Fault{Status: 403, Reason: "rateLimitExceeded"}, false, "limiting the rate of calls"},
		"user's rate":     {gcetest.Fault{Status: 403, Reason: "userRateLimitExceeded"}, false, "limiting the rate of calls"},
		"busy subnet":     {gcetest.Fault{Status: 400, Reason: "resourceNotReady", Message: "The resource 'default' is not ready"}, false, "'default' is not ready"},
		"policy":          {gcetest.Fault{Status: 412, Reason: "conditionNotMet", Message: "Constraint violated"}, true, "Constraint violated"},
		"policy, later":   {gcetest.Fault{Status: 412, InOperation: true, Reason: "CONDITION_NOT_MET"}, true, "CONDITION_NOT_MET"},
		"too large":       {gcetest.Fault{Status: 413, Message: "The metadata is too large"}, true, "metadata is too large"},
		"region's stock":  {gcetest.Fault{Status: 503, InOperation: true, Reason: "REGION_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS"}, false, "out of stock"},
		"outage":          {gcetest.Fault{Status: 503}, false, "answers with status 503"},
		"stock":           {gcetest.Fault{Status: 503, Reason: "ZONE_RESOURCE_POOL_EXHAUSTED"}, false, "out of stock"},
		"unknown":         {gcetest.Fault{Status: 400, InOperation: true, Reason: "NEW_CODE", Message: "It is new."}, false, "with NEW_CODE: It is new"},
		"service account": {gcetest.Fault{Status: 400, InOperation: true, Reason: "SERVICE_ACCOUNT_ACCESS_DENIED"}, true, "SERVICE_ACCOUNT_ACCESS_DENIED"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.intercept(gcetest.Failing(gcetest.Insert, c.fault))
				w.launch("a")
				if status := w.await("a", pool.Exited); !status.Refused || status.Hopeless != c.never {
					w.t.Errorf("got %+v", status)
				}
				w.wantRefusal(c.never, c.says)

				w.intercept(nil)
				w.run("corrected", settings(func(p *ebb.ComputeEnginePool) { p.Image = "another" }))
			})
		})
	}
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestReplicaWhoseCallsAreAllTurnedAwayCanBeStopped(t *testing.T) {
	for says, c := range map[string]struct {
		err   error
		never bool
	}{
		"denies the controller access":      {&googleapi.Error{Code: http.StatusForbidden}, true},
		"credentials were rejected":         {&auth.Error{Response: &http.Response{StatusCode: http.StatusBadRequest}}, true},
		"no access token, with status 503":  {&oauth2.RetrieveError{Response: &http.Response{StatusCode: http.StatusServiceUnavailable}}, false},
		"cannot be reached: dial: no route": {&net.OpError{Op: "dial", Err: errors.New("no route")}, false},
	} {
		simulate(t, func(w *world) {
			w.Close()
			w.cfg.Transport = transportFunc(func(*http.Request) (*http.Response, error) { return nil, c.err })
			w.open()
			w.launch("a")
			if status := w.await("a", pool.Exited); !strings.Contains(status.Message, says) || status.Hopeless != c.never {
				w.t.Errorf("got %+v, want %q", status, says)
			}
			w.stop("a")
		})
	}
}

func TestCreateThatWorkedButWasReportedFailedIsUsed(t *testing.T) {
	for name, fault := range map[string]gcetest.Fault{
		"by the call":      {Status: http.StatusServiceUnavailable, AfterAll: true},
		"by the operation": {Status: http.StatusServiceUnavailable, AfterAll: true, InOperation: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				w.cloud.Set(func(c *gcetest.Conditions) { c.CreateTime = time.Minute })
				w.intercept(gcetest.Failing(gcetest.Insert, fault))
				if vm := w.run("a"); vm.Zone != zoneA || slices.Contains(w.asked(), zoneB) {
					w.t.Errorf("it runs in %s, after asking %v", vm.Zone, w.asked())
				}
				w.wantVMs(1)
				w.stop("a")
				w.wantVMs(0)
			})
		})
	}
}

func TestRepeatedCreateIsTheSameRequest(t *testing.T) {
	simulate(t, func(w *world) {
		w.intercept(gcetest.Failing(gcetest.Insert, gcetest.Fault{Status: http.StatusBadGateway, AfterAll: true}))
		w.launch("a")
		w.pass(time.Second / 2)
		w.intercept(nil)
		w.await("a", pool.Ready)
		sent := w.cloud.Exchanges(gcetest.Insert)
		if len(sent) != 2 || sent[0].URL != sent[1].URL || !strings.Contains(sent[0].URL, "requestId=") || sent[1].Status != http.StatusOK {
			w.t.Errorf("sent %d creates; the first to %s", len(sent), sent[0].URL)
		}
	})
}

func TestCreateAndReplicaOutlastAnOutageOfTheAPI(t *testing.T) {
	simulate(t, func(w *world) {
		outage := func(c gcetest.Call) (fault gcetest.Fault) {
			if c.Method != gcetest.Insert {
				fault.Status = http.StatusInternalServerError
			}
			return fault
		}
		w.intercept(outage)
		w.launch("a")
		w.pass(5 * time.Minute)
		rigtest.Contains(w.t, w.status("a").Message, "waiting for a VM in us-central1-a, but the Compute Engine API answers with status 500")
		w.intercept(nil)
		if status := w.await("a", pool.Ready); time.Since(status.HostTime) < 5*time.Minute {
			w.t.Errorf("its VM is billed from %v, and has run since the launch", status.HostTime)
		}

		w.intercept(outage)
		w.pass(time.Hour)
		if status := w.status("a"); status.Phase != pool.Ready || len(w.asked()) != 1 {
			w.t.Errorf("got %+v after asking %v", status, w.asked())
		}
	})
}

func TestFlexStartIsNotBilledWhileItQueues(t *testing.T) {
	simulate(t, func(w *world) {
		w.outOfStock(zoneA)
		w.launch("a", deadline(5*time.Hour))
		w.pass(9 * time.Minute)
		if status := w.status("a"); !status.HostTime.IsZero() || status.Message != "queued for a flex-start VM in us-central1-a" {
			w.t.Errorf("got %+v", status)
		}
		granted := time.Now()
		w.outOfStock()
		if status := w.await("a", pool.Ready); !status.HostTime.Equal(granted) {
			w.t.Errorf("billed from %v, want %v", status.HostTime, granted)
		}
	})
}

func TestFlexStartQueuesInEachZoneInTurn(t *testing.T) {
	simulate(t, func(w *world) {
		w.outOfStock(zoneA, zoneB)
		start := time.Now()
		w.launch("a", flexPool, settings(func(p *ebb.ComputeEnginePool) { p.QueueTimeout = ebb.Duration(2 * time.Hour) }))
		status := w.await("a", pool.Exited)
		if !status.Refused || time.Since(start).Round(time.Minute) != 4*time.Hour {
			w.t.Errorf("got %+v after %s", status, time.Since(start))
		}
		rigtest.Contains(w.t, status.Message, "us-central1-a had no capacity for flex-start g2-standard-4 with 1 NVIDIA_L4 within 2h", "us-central1-b had no")
	})
}

func TestReservationIsUsedWhereItHasRoom(t *testing.T) {
	simulate(t, func(w *world) {
		w.outOfStock(zoneA, zoneB)
		w.cloud.Set(func(c *gcetest.Conditions) { c.Reservations = map[string]int{zoneB + "/l4s": 1} })
		reserved := machine(ebb.MachineSpec{MachineType: "g2-standard-4", Reservation: "l4s"})
		if vm := w.run("a", reserved); vm.Zone != zoneB {
			w.t.Errorf("it runs in %s", vm.Zone)
		}
		w.launch("b", reserved)
		rigtest.Contains(w.t, w.await("b", pool.Exited).Message, `us-central1-b is out of stock for g2-standard-4 with 1 NVIDIA_L4 in reservation "l4s"`)
	})
}

func TestWhatCannotWorkIsRefusedWithoutACall(t *testing.T) {
	reserved := func(name string) option { return machine(ebb.MachineSpec{Reservation: name}) }
	simulate(t, func(w *world) {
		w.wantRefusal(true, `a spot VM cannot use the reservation "l4s"`, reserved("l4s"), spot)
		w.wantRefusal(true, "a flex-start VM cannot use", reserved("l4s"), deadline(time.Hour))
		w.wantRefusal(true, "is in none of its zones", reserved("projects/acme/zones/europe-west4-a/reservations/l4s"))
		w.fleet.offline = true
		w.wantRefusal(true, "--advertise-url")
		if calls := w.cloud.Exchanges(); len(calls) > 0 {
			w.t.Errorf("it made %d calls", len(calls))
		}
	})
}

func TestBadAPIAddressIsRefusedOnlyWhenThePoolIsUsed(t *testing.T) {
	t.Setenv(gce.URLVariable, "127.0.0.1:1")
	simulate(t, func(w *world) { w.wantRefusal(true, gce.URLVariable+" is not an address") })
}

func TestVersionThatAVMCannotRunRentsNoMoreVMs(t *testing.T) {
	missing := func(s *pool.Spec) { s.Version.Name, s.Version.Container = "v2", pooltest.Container(pooltest.Missing) }
	simulate(t, func(w *world) {
		w.launch("a", missing)
		if status := w.await("a", pool.Exited); !status.Refused || !status.Hopeless {
			w.t.Errorf("got %+v", status)
		}
		w.wantVMs(0)
		w.pass(4 * time.Minute)
		w.wantRefusal(true, "was not found", missing)
		w.run("b")
	})
}
