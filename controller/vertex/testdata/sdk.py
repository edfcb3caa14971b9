"""Drives a controller with Google's Python SDK: sdk.py TRANSPORT HOST:PORT SERVER"""

import json
import os
import pathlib
import sys
import time

from google.api_core import exceptions
from google.cloud import aiplatform, aiplatform_v1, aiplatform_v1beta1
from google.cloud.aiplatform.preview import models as preview
from google.oauth2.credentials import Credentials

transport, host, server = sys.argv[1:]
credentials = Credentials(os.environ["EBB_TOKEN"])
aiplatform.init(project="p", location="us-central1", credentials=credentials, api_endpoint=host, api_transport=transport)
settings = dict(transport=transport, credentials=credentials, client_options={"api_endpoint": host})
endpoints = aiplatform_v1beta1.EndpointServiceClient(**settings)


def equal(got, want):
    assert got == want, f"got {got!r}, want {want!r}"


def raises(kind, text, call):
    try:
        call()
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def deployed(endpoint):
    (model,) = endpoints.get_endpoint(name=endpoint.resource_name).deployed_models
    return model


def mutate(endpoint, **resources):
    endpoints.mutate_deployed_model(
        endpoint=endpoint.resource_name,
        deployed_model={"id": deployed(endpoint).id, "dedicated_resources": resources},
        update_mask={"paths": [f"dedicated_resources.{field}" for field in resources]},
    ).result()


# Model.upload insists on an image, and this suite has no Docker. So that model is only registered.
image = aiplatform.Model.upload(display_name="image", serving_container_image_uri="example.com/server:1", serving_container_ports=[9000])
second = aiplatform.Model.upload(parent_model=image.resource_name, serving_container_image_uri="example.com/server:2")
image.versioning_registry.add_version_aliases(["old"], "1")
equal([(v.version_id, list(v.version_aliases)) for v in image.versioning_registry.list_versions()], [("1", ["old"]), ("2", ["default"])])
equal(second.update(labels={"team": "red"}).labels, {"team": "red"})
equal([m.version_id for m in aiplatform.Model.list(filter="labels.team=red", order_by="create_time desc")], ["2"])
image.versioning_registry.delete_version("old")
second.delete()

uploaded = aiplatform_v1.ModelServiceClient(**settings).upload_model(
    parent="projects/p/locations/us-central1", model={"display_name": "echo", "container_spec": {"command": [server]}}
)
model = aiplatform.Model(uploaded.result().model)

folder = pathlib.Path.cwd()
(folder / "in.jsonl").write_text("1\nnot JSON\n3\n")
job = aiplatform.BatchPredictionJob.submit(
    job_display_name="nightly", model_name=model, machine_type="e2-standard-2",
    gcs_source=f"file://{folder}/in.jsonl", gcs_destination_prefix=f"file://{folder}/out",
)

# A shared endpoint, and a canary beside the first model.
shared = model.deploy(machine_type="e2-standard-2")
first = deployed(shared).id
answer = shared.predict(instances=[{"text": "marée"}])
equal((answer.predictions, answer.deployed_model_id, answer.model_version_id), ([{"text": "marée"}], first, "1"))
shared.deploy(model, traffic_percentage=20)
equal(sorted(shared.traffic_split.values()), [20, 80])
shared.update(display_name="renamed", traffic_split={first: 100})
equal([e.traffic_split for e in aiplatform.Endpoint.list(filter='display_name="renamed"')], [{first: 100}])
raises(exceptions.BadRequest, "only a dedicated endpoint can scale to zero", lambda: shared.deploy(model, min_replica_count=0))
raises(exceptions.BadRequest, "service_account", lambda: shared.deploy(model, service_account="robot@example.com"))
shared.delete(force=True)

# Scale to zero, on a dedicated endpoint. The SDK calls those at the address that they give.
dedicated = aiplatform.Endpoint.create(display_name="dedicated", dedicated_endpoint_enabled=True, inference_timeout=30)
beta_endpoint, beta_model = preview.Endpoint(dedicated.resource_name), preview.Model(model.resource_name)
beta_model.deploy(
    endpoint=beta_endpoint, machine_type="e2-standard-2", min_replica_count=0, max_replica_count=2,
    initial_replica_count=1, min_scaleup_period=300, idle_scaledown_period=600,
)
equal(deployed(dedicated).dedicated_resources.scale_to_zero_spec.idle_scaledown_period.total_seconds(), 600)
# Periods short enough to wait for, which deploy() would refuse.
mutate(dedicated, scale_to_zero_spec={"min_scaleup_period": {"seconds": 1}, "idle_scaledown_period": {"seconds": 1}})
until(lambda: deployed(dedicated).status.available_replica_count == 0)


def raw():
    return dedicated.raw_predict(b'{"instances": [5]}', {"Content-Type": "application/json"})


cold = raw()
equal(cold.status_code, 429)
assert "Model is not yet ready for inference" in cold.text, cold.text
until(lambda: raw().status_code == 200)

mutate(dedicated, min_replica_count=2)
equal(deployed(dedicated).status.available_replica_count, 2)
equal(dedicated.predict(instances=[5]).predictions, [5])
events = json.dumps({"parameters": {"events": 2}}).encode()
assert b"data: [DONE]" in list(dedicated.stream_raw_predict(events, {"Content-Type": "application/json"}))
pieces = aiplatform_v1.PredictionServiceClient(**settings).stream_raw_predict(endpoint=dedicated.resource_name, http_body={"data": events})
equal(b"".join(piece.data for piece in pieces).count(b"data: "), 3)
dedicated.undeploy_all()

# Flex-start.
beta_model.deploy(endpoint=preview.Endpoint(dedicated.resource_name), machine_type="e2-standard-2", max_runtime_duration=3600)
equal(deployed(dedicated).dedicated_resources.flex_start.max_runtime_duration.total_seconds(), 3600)
equal(dedicated.predict(instances=[6]).predictions, [6])
dedicated.delete(force=True)

job.wait_for_completion()
equal((job.completion_stats.successful_count, job.completion_stats.failed_count), (2, 1))
job.delete()
model.delete()
equal((aiplatform.Model.list(), aiplatform.Endpoint.list(), aiplatform.BatchPredictionJob.list()), ([], [], []))
print("all steps passed")
