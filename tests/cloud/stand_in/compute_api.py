"""Compute Engine, v1: templates, workload policies, managed groups and their VMs."""

import math
import time

from .http import Refusal, demand, demand_labels, demand_metadata, demand_name, serves
from .network import API_PORT
from .project_api import PROJECT, VM_ACCOUNT

AT = f"/compute/v1/projects/{PROJECT}"
LINK = f"http://127.0.0.1:{API_PORT}{AT}"
SCOPE = "(global|regions/[^/]+|zones/[^/]+)"
KINDS = "(instanceTemplates|resourcePolicies|instanceGroupManagers|instances|disks|addresses)"
CHIPS = {"ct6e-standard-1t": 1, "ct5p-hightpu-4t": 4}
IMAGE_FAMILY = "ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e"


def find(google, path):
    if path not in google.resources:
        raise Refusal(404, f"The resource 'projects/{PROJECT}/{path}' was not found")
    return google.resources[path]


def below_project(link):
    demand(f"projects/{PROJECT}/" in link, f"{link} is not a URL")
    return link.partition(f"projects/{PROJECT}/")[2]


def place_of(scope):
    return {} if scope == "global" else {scope.partition("s/")[0]: f"{LINK}/{scope}"}


def add(google, scope, kind, resource):
    demand_name(resource["name"])
    path = f"{scope}/{kind}/{resource['name']}"
    if path in google.resources:
        raise Refusal(409, f"The resource 'projects/{PROJECT}/{path}' already exists")
    resource.update(
        selfLink=f"{LINK}/{path}", id=str(1000 + next(google.numbers)), **place_of(scope)
    )
    google.resources[path] = resource
    return path


def operation(google, scope, kind, path=""):
    name = f"operation-{len(google.operations)}"
    google.operations[name] = {
        "name": name,
        "status": "RUNNING",
        "operationType": kind,
        "selfLink": f"{LINK}/{scope}/operations/{name}",
        "targetLink": f"{LINK}/{path}".rstrip("/"),
        **place_of(scope),
    }
    return google.operations[name]


def as_dict(metadata):
    return {item["key"]: item["value"] for item in metadata.get("items", [])}


def check_template(google, scope, template):
    properties = template["properties"]
    scheduling = properties["scheduling"]
    demand(properties["machineType"] in CHIPS, "machineType")
    demand(
        properties["disks"][0]["initializeParams"]["sourceImage"].endswith(IMAGE_FAMILY), "image"
    )
    demand(scheduling["onHostMaintenance"] == "TERMINATE", "a TPU cannot migrate")
    if scheduling["provisioningModel"] == "SPOT":
        demand(scheduling["instanceTerminationAction"] == "STOP", "a group's spot VM is stopped")
        demand("maxRunDuration" not in scheduling, "a group's limit needs the action DELETE")
    else:
        demand(scheduling["provisioningModel"] == "FLEX_START", "provisioningModel")
        demand(scheduling["instanceTerminationAction"] == "DELETE", "instanceTerminationAction")
        demand(600 <= int(scheduling["maxRunDuration"]["seconds"]) <= 7 * 86400, "maxRunDuration")
    demand_labels(properties.get("labels", {}))
    demand_metadata(as_dict(properties.get("metadata", {})))


def check_policy(google, scope, policy):
    demand(policy["workloadPolicy"]["type"] == "HIGH_THROUGHPUT", "workloadPolicy.type")


def check_group(google, scope, group):
    properties = find(google, below_project(group["instanceTemplate"]))["properties"]
    on_failure = group.get("instanceLifecyclePolicy", {}).get("defaultActionOnFailure")
    demand(on_failure == "DO_NOTHING", "Flex-start needs repairs off")
    if group["targetSize"] > 1:
        demand(group["targetSizePolicy"]["mode"] == "BULK", "a slice is made in bulk")
        policy = find(google, below_project(group["resourcePolicies"]["workloadPolicy"]))
        chips = math.prod(map(int, policy["workloadPolicy"]["acceleratorTopology"].split("x")))
        demand(chips == group["targetSize"] * CHIPS[properties["machineType"]], "the topology")


def members(google, scope, group, kind="instances"):
    start = f"{scope}/{kind}/{group['baseInstanceName']}-"
    return [path for path in google.resources if path.startswith(start)]


def remove_members(google, scope, group):
    for path in members(google, scope, group) + members(google, scope, group, "disks"):
        if google.resources[path].get("autoDelete", True):
            del google.resources[path]
    google.end_vms(f"{group['baseInstanceName']}-")


def fill_group(google, scope, group):
    zone = scope.partition("/")[2]
    properties = find(google, below_project(group["instanceTemplate"]))["properties"]
    group.setdefault("baseInstanceName", group["name"])
    group["instanceGroup"] = f"{LINK}/{scope}/instanceGroups/{group['name']}"
    if zone in google.full_zones:
        return
    is_slow = zone in google.slow_zones
    for number in range(group["targetSize"]):
        name = f"{group['baseInstanceName']}-vm{number}"
        copied = {k: properties[k] for k in ("labels", "metadata", "scheduling") if k in properties}
        add(
            google,
            scope,
            "instances",
            {"name": name, "status": "PENDING" if is_slow else "STAGING", **copied},
        )

    def finish():
        for path in members(google, scope, group):
            instance = google.resources[path]
            vm = google.start_vm(instance["name"], as_dict(properties.get("metadata", {})))
            is_public = properties["networkInterfaces"][0].get("accessConfigs")
            access = {"accessConfigs": [{"natIP": vm.address}]} if is_public else {}
            instance["networkInterfaces"] = [{"name": "nic0", "networkIP": vm.address, **access}]
            instance["status"] = "RUNNING"
            add(google, scope, "disks", {"name": vm.name, "users": [instance["selfLink"]]})
            google.ready_at = time.time()
        group["status"] = {"appliedAcceleratorTopologies": [{"state": google.topology_state}]}
        if limit := properties["scheduling"].get("maxRunDuration"):
            google.later(int(limit["seconds"]), lambda: remove_members(google, scope, group))

    if not is_slow:
        google.later(google.provision_s, finish)


CHECKS = {
    "instanceTemplates": check_template,
    "resourcePolicies": check_policy,
    "instanceGroupManagers": check_group,
}


@serves("GET /compute/v1/projects/*")
def project(google, call, name):
    if name != PROJECT:
        raise Refusal(404, f"The resource 'projects/{name}' was not found")
    items = [{"key": key, "value": value} for key, value in google.project_metadata.items()]
    return {
        "name": name,
        "selfLink": LINK,
        "defaultServiceAccount": VM_ACCOUNT,
        "commonInstanceMetadata": {"items": items},
    }


@serves(f"POST {AT}/setCommonInstanceMetadata")
def set_project_metadata(google, call):
    google.project_metadata = as_dict(call.body)
    for vm in google.vms.values():
        google.admit(vm)
    return operation(google, "global", "setMetadata")


@serves(f"GET {AT}/zones/*")
def zone(google, call, name):
    return {"name": name, "status": "UP", "region": f"{LINK}/regions/{name.rpartition('-')[0]}"}


@serves(f"GET {AT}/zones/*/machineTypes/*")
def machine_type(google, call, zone, name):
    return {"name": name} if name in CHIPS else find(google, f"zones/{zone}/machineTypes/{name}")


@serves("GET /compute/v1/projects/ubuntu-os-accelerator-images/global/images/family/*")
def image(google, call, family):
    return {"name": family, "selfLink": f"http://127.0.0.1:{API_PORT}{call.path}"}


@serves(f"POST {AT}/{SCOPE}/operations/*/wait")
def wait(google, call, scope, name):
    return {**google.operations[name], "status": "DONE"}


@serves(f"GET {AT}/zones/*/(?:autoscalers|instanceGroups)")
def nothing(google, call, zone):
    return {}


def reachable(google, kind):
    """Each scope's resources of a kind."""
    scopes = {}
    for path, resource in google.resources.items():
        scope, its_kind, _ = path.rsplit("/", 2)
        if its_kind == kind and scope.partition("/")[2] not in google.unreachable_zones:
            scopes.setdefault(scope, []).append(resource)
    return scopes


@serves(f"GET {AT}/aggregated/{KINDS}")
def list_everywhere(google, call, kind):
    items = {scope: {kind: found} for scope, found in reachable(google, kind).items()}
    for zone in google.unreachable_zones:
        items[f"zones/{zone}"] = {"warning": {"code": "UNREACHABLE", "message": f"{zone} is down"}}
    return {"items": items, "unreachables": [f"zones/{z}" for z in google.unreachable_zones]}


@serves(f"GET {AT}/{SCOPE}/{KINDS}")
def list_in(google, call, scope, kind):
    if scope.partition("/")[2] in google.unreachable_zones:
        raise Refusal(503, "The zone is unavailable.")
    return {"items": reachable(google, kind).get(scope, [])}


@serves(f"GET {AT}/{SCOPE}/{KINDS}/*")
def get(google, call, scope, kind, name):
    return find(google, f"{scope}/{kind}/{name}")


@serves(f"POST {AT}/{SCOPE}/{KINDS}")
def insert(google, call, scope, kind):
    CHECKS[kind](google, scope, call.body)
    path = add(google, scope, kind, call.body)
    if kind == "instanceGroupManagers":
        fill_group(google, scope, call.body)
    return operation(google, scope, "insert", path)


@serves(f"DELETE {AT}/{SCOPE}/{KINDS}/*")
def delete(google, call, scope, kind, name):
    path = f"{scope}/{kind}/{name}"
    resource = find(google, path)
    if any(
        path in str(r) for p, r in google.resources.items() if "GroupManagers" in p and p != path
    ):
        raise Refusal(400, f"The resource '{path}' is already being used by a group")
    if kind == "instanceGroupManagers":
        remove_members(google, scope, resource)
    if kind == "instances":
        google.end_vms(name)
    del google.resources[path]
    return operation(google, scope, "delete", path)


@serves(f"GET {AT}/zones/*/instanceGroupManagers/*/listErrors")
def list_errors(google, call, zone, name):
    find(google, f"zones/{zone}/instanceGroupManagers/{name}")
    error = {
        "code": "ZONE_RESOURCE_POOL_EXHAUSTED",
        "message": "There is no more capacity in the zone",
    }
    return {"items": [{"error": error}] if zone in google.full_zones else []}


@serves(f"POST {AT}/zones/*/instanceGroupManagers/*/listManagedInstances")
def list_members(google, call, zone, name):
    group = find(google, f"zones/{zone}/instanceGroupManagers/{name}")
    instances = [google.resources[path] for path in members(google, f"zones/{zone}", group)]
    return {
        "managedInstances": [
            {"name": vm["name"], "instance": vm["selfLink"], "instanceStatus": vm["status"]}
            for vm in instances
        ]
    }


@serves(f"GET {AT}/zones/*/instances/*/getGuestAttributes")
def guest_attributes(google, call, zone, name):
    find(google, f"zones/{zone}/instances/{name}")
    if not (vm := google.vms.get(name)):
        raise Refusal(404, "The resource 'hostkeys/' of type 'Guest Attribute' was not found.")
    if vm.metadata.get("enable-guest-attributes") != "TRUE":
        raise Refusal(403, "Guest attributes endpoint access is disabled.")
    return google.guest_attributes(vm, call.query.get("queryPath", ""))
