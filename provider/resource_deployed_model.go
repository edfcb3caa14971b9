package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/ebb-serving/terraform-provider-ebb/internal/client"
	"github.com/ebb-serving/terraform-provider-ebb/internal/ebb"
)

const (
	// cleanupTime is how long past its deadline an operation is awaited: a failed one is done only once it is undone.
	cleanupTime = 5 * time.Minute
	// defaultDeleteTimeout covers the longest request followed by the longest grace period.
	defaultDeleteTimeout = ebb.MaxInferenceTimeout + ebb.MaxGracePeriod
)

type deploymentResource struct{ base[deploymentState] }

func newDeployedModelResource() managed {
	return &deploymentResource{base[deploymentState]{
		typeName: "ebb_deployed_model", schema: deploymentSchema(), kind: ebb.KindDeployment, validate: deploymentState.validate,
	}}
}

func (r *deploymentResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	plan, ok := r.decode(ctx, req.Plan.Raw, &resp.Diagnostics)
	if !ok {
		return
	}
	timeout, problems := plan.Timeouts.Create(ctx, ebb.DefaultDeadline)
	if resp.Diagnostics.Append(problems...); problems.HasError() {
		return
	}
	r.warnOfTwin(ctx, plan, &resp.Diagnostics)

	submitCtx, cancel := outlasting(ctx)
	defer cancel()
	op, err := r.client.Deploy(submitCtx, plan.Endpoint, plan.toAPI(), timeout)
	if err != nil {
		r.fail(&resp.Diagnostics, "create", req.Config.Raw, err)
		return
	}
	// Saved before the wait, so that an interrupted apply leaves a tainted resource and not a lost one.
	plan.ID, plan.State = op.Target, ebb.Deploying
	r.save(ctx, plan, req.Plan.Raw, &resp.State, &resp.Diagnostics)

	if op, err = r.wait(ctx, op, timeout+cleanupTime); err != nil {
		if op.Done {
			resp.State.RemoveResource(ctx) // the controller has undone it
		}
		r.fail(&resp.Diagnostics, "create", req.Config.Raw, err)
		return
	}
	// An error would taint it, and the next apply would replace a deployment that serves.
	if err := r.finish(ctx, plan, req.Plan.Raw, &resp.State, &resp.Diagnostics); err != nil {
		plan.State = ebb.Deployed
		r.save(ctx, plan, req.Plan.Raw, &resp.State, &resp.Diagnostics)
		resp.Diagnostics.AddWarning("Deployed, but its status is not known", fmt.Sprintf("%s: %v. The next refresh reads it.", plan.ID, err))
	}
}

func (r *deploymentResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	if state, ok := r.decode(ctx, req.State.Raw, &resp.Diagnostics); ok && r.online() {
		d, err := client.Get[ebb.DeployedModel](ctx, r.client, state.ID)
		r.finishRead(ctx, state.refreshed(d), err, req.State.Raw, resp)
	}
}

func (r *deploymentResource) find(ctx context.Context, in scope) ([]tftypes.Value, error) {
	return findAs(ctx, &r.base, in, func(blank deploymentState, d ebb.DeployedModel) (deploymentState, bool) {
		return blank.refreshed(d), true
	})
}

func (r *deploymentResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	plan, _ := r.decode(ctx, req.Plan.Raw, &resp.Diagnostics)
	state, ok := r.decode(ctx, req.State.Raw, &resp.Diagnostics)
	if !ok {
		return
	}
	timeout, problems := plan.Timeouts.Update(ctx, 0) // the controller's default, which a rollout renews as it goes
	if resp.Diagnostics.Append(problems...); problems.HasError() {
		return
	}

	wanted := plan.toAPI().Settings
	if mask := changedFields(state.toAPI().Settings, wanted); len(mask) > 0 {
		submitCtx, cancel := outlasting(ctx)
		defer cancel()
		op, err := r.client.UpdateDeployment(submitCtx, state.ID, wanted, mask, timeout)
		if err == nil {
			op, err = r.wait(ctx, op, cmp.Or(timeout, ebb.MaxDeadline)+cleanupTime)
		}
		if err != nil {
			r.fail(&resp.Diagnostics, "update", req.Config.Raw, errors.Join(err, r.abandon(ctx, op)))
			return
		}
	}
	if err := r.finish(ctx, plan, req.Plan.Raw, &resp.State, &resp.Diagnostics); err != nil {
		r.fail(&resp.Diagnostics, "read", req.Plan.Raw, err)
	}
}

func (r *deploymentResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	state, ok := r.decode(ctx, req.State.Raw, &resp.Diagnostics)
	if !ok {
		return
	}
	timeout, problems := state.Timeouts.Delete(ctx, defaultDeleteTimeout)
	if resp.Diagnostics.Append(problems...); problems.HasError() {
		return
	}
	op, err := r.client.Undeploy(ctx, state.ID)
	if ebb.CodeOf(err) == ebb.NotFound {
		return
	}
	if err == nil {
		_, err = r.wait(ctx, op, timeout)
	}
	if err != nil {
		r.fail(&resp.Diagnostics, "delete", req.State.Raw, err)
	}
}

func changedFields(before, after ebb.Settings) (mask ebb.Mask) {
	for field, changed := range map[string]bool{
		"display_name":              before.DisplayName != after.DisplayName,
		"model":                     before.Model != after.Model,
		"autoscaling_spec":          before.AutoscalingSpec != after.AutoscalingSpec,
		"scaling":                   before.Scaling.Hash() != after.Scaling.Hash(),
		"pools":                     !slices.Equal(before.Pools, after.Pools),
		"max_concurrency":           before.MaxConcurrency != after.MaxConcurrency,
		"disable_container_logging": before.DisableContainerLogging != after.DisableContainerLogging,
	} {
		if changed {
			mask = append(mask, field)
		}
	}
	return mask
}

func (r *deploymentResource) wait(ctx context.Context, op ebb.Operation, limit time.Duration) (ebb.Operation, error) {
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	stop := logProgress(waiting, r.client, op.Target, func(d ebb.DeployedModel) string {
		count := fmt.Sprintf("%d of %d replicas ready", d.Status.AvailableReplicaCount, d.Status.TargetReplicaCount)
		return strings.Join(append([]string{string(op.Verb) + ": " + cmp.Or(d.Status.Message, count)}, d.Status.Notes...), " ")
	})
	latest, err := r.client.Wait(waiting, op)
	stop()
	if err == nil || latest.Done {
		return latest, err
	}
	d, _ := client.Get[ebb.DeployedModel](ctx, r.client, op.Target) // to say what it was waiting for, if that can be had
	return latest, fmt.Errorf("stopped waiting for %s: %w\n\n%s", op.Name, err, strings.Join(append(d.Status.Notes, d.Status.Message), "\n"))
}

// abandon cancels a change that nobody waits for any more. The state keeps the old settings, so the controller should too.
func (r *deploymentResource) abandon(ctx context.Context, op ebb.Operation) error {
	if op.Name == "" || op.Done {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTime)
	defer cancel()
	return cmp.Or(r.client.Cancel(ctx, op.Name), errors.New("the change was cancelled, and the previous settings stay in force"))
}

// finish saves a deployment whose operation has succeeded, and warns if it is only partly up.
func (r *deploymentResource) finish(ctx context.Context, plan deploymentState, prior tftypes.Value, state *tfsdk.State, diags *diag.Diagnostics) error {
	d, err := client.Get[ebb.DeployedModel](ctx, r.client, plan.ID)
	if err != nil {
		return err
	}
	r.save(ctx, plan.refreshed(d), prior, state, diags)
	if d.State == ebb.Deployed && d.Status.Message != "" {
		diags.AddWarning("Partial deployment", fmt.Sprintf("%s is serving, and keeps trying for the rest: %s", d.Name, d.Status.Message))
	}
	return nil
}
