"""The Cloud TPU API, v2: nodes and queued resources."""

import time

from .http import Refusal, demand, demand_labels, demand_metadata, demand_name, serves
from .project_api import PROJECT

AT = f"/v2/projects/{PROJECT}/locations/*"
# Hosts and software, by accelerator.
OFFERS = {
    "v5litepod-1": (1, "v2-alpha-tpuv5-lite"),
    "v2-8": (1, "tpu-ubuntu2204-base"),
    "v3-8": (1, "tpu-ubuntu2204-base"),
    "v5p-32": (4, "v2-alpha-tpuv5"),
    "v5litepod-4": (1, "v2-alpha-tpuv5-lite"),
    "v6e-1": (1, "v2-alpha-tpuv6e"),
    "v5p-16": (2, "v2-alpha-tpuv5"),
}
NO_CAPACITY = {"code": 8, "message": "There is no more capacity in the zone"}


def find(google, zone, kind, name):
    path = f"locations/{zone}/{kind}/{name}"
    if path not in google.resources:
        raise Refusal(404, f"Resource 'projects/{PROJECT}/{path}' was not found")
    return google.resources[path]


def add(google, zone, kind, name, resource):
    demand_name(name)
    path = f"locations/{zone}/{kind}/{name}"
    if path in google.resources:
        raise Refusal(409, f"Resource '{path}' already exists")
    resource.update(name=f"projects/{PROJECT}/{path}", id=str(1000 + next(google.numbers)))
    google.resources[path] = resource
    return lambda: google.resources.get(path) is resource


def operation(google, zone, **outcome):
    name = f"operation-{len(google.operations)}"
    google.operations[name] = {
        "name": f"projects/{PROJECT}/locations/{zone}/operations/{name}",
        "done": bool(outcome),
        **outcome,
    }
    return google.operations[name]


def check_node(node):
    demand(node.get("acceleratorType") in OFFERS, "acceleratorType")
    demand(node.get("runtimeVersion") == OFFERS[node["acceleratorType"]][1], "runtimeVersion")
    demand_labels(node.get("labels", {}))
    demand_metadata(node.get("metadata", {}))
    for scope in node.get("serviceAccount", {}).get("scope", []):
        demand(scope.startswith("https://www.googleapis.com/auth/"), f"the scope {scope}")


def provision(google, zone, name, node, when_ready):
    exists = add(google, zone, "nodes", name, node)
    node.update(state="CREATING", apiVersion="V2")

    def finish():
        if not exists():
            return
        is_public = node.get("networkConfig", {}).get("enableExternalIps")
        node["networkEndpoints"] = []
        for worker in range(OFFERS[node["acceleratorType"]][0]):
            vm = google.start_vm(f"{name}-w-{worker}", node.setdefault("metadata", {}))
            access = {"accessConfig": {"externalIp": vm.address}} if is_public else {}
            node["networkEndpoints"].append({"ipAddress": vm.address, **access})
        node["state"] = "READY"
        google.ready_at = time.time()
        when_ready()

    if zone not in google.slow_zones:
        google.later(google.provision_s, finish)


def remove_node(google, zone, name):
    google.resources.pop(f"locations/{zone}/nodes/{name}", None)
    google.end_vms(f"{name}-w-")


def requests_for(google, name):
    return [
        request
        for path, request in google.resources.items()
        if "/queuedResources/" in path and request["tpu"]["nodeSpec"][0]["nodeId"] == name
    ]


@serves(f"GET {AT}/acceleratorTypes/*")
def accelerator_type(google, call, zone, name):
    if name not in OFFERS:
        raise Refusal(404, f"Accelerator type {name} was not found")
    return {"type": name}


@serves(f"GET {AT}/operations/*")
def get_operation(google, call, zone, name):
    return google.operations[name]


@serves(f"GET {AT}/(nodes|queuedResources)/*")
def get(google, call, zone, kind, name):
    return find(google, zone, kind, name)


@serves(f"GET {AT}/(nodes|queuedResources)")
def list_all(google, call, zone, kind):
    down = [down for down in google.unreachable_zones if zone in (down, "-")]
    places = ((path.split("/"), resource) for path, resource in google.resources.items())
    found = [r for p, r in places if p[2] == kind and zone in (p[1], "-") and p[1] not in down]
    return {kind: found, **({"unreachable": down} if down else {})}


@serves(f"POST {AT}/nodes")
def create_node(google, call, zone):
    check_node(node := call.body)
    pending = operation(google, zone)
    if zone in google.full_zones:
        google.later(0, lambda: pending.update(done=True, error=NO_CAPACITY))
    else:
        name = call.query["nodeId"]
        provision(google, zone, name, node, lambda: pending.update(done=True, response=node))
    return pending


@serves(f"PATCH {AT}/nodes/*")
def update_node(google, call, zone, name):
    node = find(google, zone, "nodes", name)
    node["metadata"].update(call.body["metadata"])
    for vm in google.vms.values():
        google.admit(vm)
    return operation(google, zone, response=node)


@serves(f"POST {AT}/nodes/*:getGuestAttributes")
def guest_attributes(google, call, zone, name):
    find(google, zone, "nodes", name)
    vms = [vm for vm in google.vms.values() if vm.name.startswith(f"{name}-w-")]
    path = call.body.get("queryPath", "")
    return {"guestAttributes": [google.guest_attributes(vm, path) for vm in vms]}


@serves(f"DELETE {AT}/nodes/*")
def delete_node(google, call, zone, name):
    node = find(google, zone, "nodes", name)
    if node.get("state") == "DELETING":
        raise Refusal(409, "Another operation is under way", word="ABORTED")
    node["state"] = "DELETING"
    pending = operation(google, zone)

    def finish():
        remove_node(google, zone, name)
        for request in requests_for(google, name):
            request["state"] = {"state": "SUSPENDED"}
        pending.update(done=True, response={})

    google.later(google.delete_s, finish) if google.delete_s else finish()
    return pending


@serves(f"POST {AT}/queuedResources")
def create_request(google, call, zone):
    request = call.body
    (spec,) = request["tpu"]["nodeSpec"]
    check_node(spec["node"])
    exists = add(google, zone, "queuedResources", call.query["queuedResourceId"], request)
    state = request["state"] = {"state": "WAITING_FOR_RESOURCES"}

    def expire():
        if exists() and state["state"] == "WAITING_FOR_RESOURCES":
            state.update(state="FAILED", failedData={"error": NO_CAPACITY})

    if valid_for := request.get("queueingPolicy", {}).get("validUntilDuration"):
        google.later(float(valid_for.removesuffix("s")), expire)
    if zone in google.full_zones:
        google.later(0, expire)
    elif zone not in google.slow_zones:
        state["state"] = "PROVISIONING"
        node = dict(spec["node"])
        provision(google, zone, spec["nodeId"], node, lambda: state.update(state="ACTIVE"))
    return operation(google, zone, response=request)


@serves(f"DELETE {AT}/queuedResources/*")
def delete_request(google, call, zone, name):
    request = find(google, zone, "queuedResources", name)
    if request["state"]["state"] == "PROVISIONING":
        message = "DeleteQueuedResource is not supported when state is PROVISIONING"
        raise Refusal(400, message, word="FAILED_PRECONDITION")
    is_idle = request["state"]["state"] in ("ACCEPTED", "FAILED", "SUSPENDED")
    demand(is_idle or call.query.get("force", "").lower() == "true", "the request is in use")
    remove_node(google, zone, request["tpu"]["nodeSpec"][0]["nodeId"])
    del google.resources[f"locations/{zone}/queuedResources/{name}"]
    return operation(google, zone, response={})
