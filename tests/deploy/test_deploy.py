import re
import runpy
from pathlib import Path

import dask.config
import pytest
import yaml

from nearfar import __version__
from nearfar.flows.runtime.local_cluster import SETTINGS
from nearfar.flows.runtime.prefect_server import LEASES_ON_DISK, NO_TELEMETRY
from nearfar.flows.study.choices import wanted_maps
from nearfar.flows.study.model import Study, load_study, validated

DEPLOY = Path(__file__).parents[2] / "deploy"


def documents(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


SERVICES = documents("compose.yaml")[0]["services"]
CLUSTER, POLICY = documents("kubernetes/cluster.yaml")
(JOB,) = documents("kubernetes/job.yaml")
SCHEDULER, WORKER = (CLUSTER["spec"][role]["spec"]["containers"][0] for role in ("scheduler", "worker"))
CONTAINERS = [SCHEDULER, WORKER, *JOB["spec"]["template"]["spec"]["containers"]]
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


@pytest.mark.parametrize(("name", "maps"), [("catalogue", 2), ("manifolds", 3), ("sweep", 11)])
def test_an_example_study_asks_for_valid_maps(name, maps):
    assert len(wanted_maps(load_study(DEPLOY / f"studies/{name}.toml"), {})) == maps


def test_the_study_in_prefect_yaml_is_valid():
    (deployment,) = documents("prefect.yaml")[0]["deployments"]
    study = validated(Study, deployment["parameters"]["study"])
    assert [one.name for one in wanted_maps(study, {})] == ["pca", "tsne"]


def test_compose_has_no_default_password():
    secrets = [
        value
        for service in SERVICES.values()
        for name, value in service.get("environment", {}).items()
        if re.search("SECRET|AUTH|PASSWORD", name)
    ]
    assert secrets
    assert all(re.fullmatch(r"(\w+:)?\$\{\w+:\?[^}]*\}", value) for value in secrets)


def test_compose_publishes_only_services_with_a_password_and_only_on_loopback():
    passwords = {"storage": "AWS_SECRET_ACCESS_KEY", "prefect": "PREFECT_SERVER_API_AUTH_STRING"}
    assert {name for name, service in SERVICES.items() if "ports" in service} == set(passwords)
    for name, password in passwords.items():
        assert password in SERVICES[name]["environment"]
        assert all(port.startswith("127.0.0.1:") for port in SERVICES[name]["ports"])
    assert not any("network_mode" in service for service in SERVICES.values())
    assert "-ip=127.0.0.1" in SERVICES["storage"]["command"].split()


def test_kubernetes_admits_only_chosen_pods_to_the_cluster():
    assert CLUSTER["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    assert not any("hostPort" in port for one in CONTAINERS for port in one.get("ports", []))
    policy = POLICY["spec"]
    assert policy["podSelector"]["matchLabels"] == {"dask.org/cluster-name": CLUSTER["metadata"]["name"]}
    (rule,) = policy["ingress"]
    admitted = [selector["matchLabels"] for peer in rule["from"] for selector in peer.values()]
    assert all(admitted)
    assert JOB["spec"]["template"]["metadata"]["labels"] in admitted


def test_nothing_sends_telemetry():
    assert all(f"{name}={value}" in DOCKERFILE for name, value in NO_TELEMETRY.items())
    assert "-master.telemetry=false" in SERVICES["storage"]["command"].split()


def test_the_image_is_of_this_version_and_does_not_run_as_root():
    images = {one["image"] for one in [*CONTAINERS, *SERVICES.values()]} - {SERVICES["storage"]["image"]}
    assert images == {f"nearfar:{__version__}"}
    assert re.findall(r"^USER (\S+)", DOCKERFILE, re.MULTILINE) == ["1000:1000"]


def test_workers_have_one_task_slot_and_the_settings_of_the_local_cluster():
    for command in (SERVICES["worker"]["command"].split(), WORKER["args"]):
        assert command[command.index("--nthreads") + 1] == "1"
    assert "NEARFAR_CORES" in SERVICES["worker"]["environment"]
    assert "NEARFAR_CORES" in [variable["name"] for variable in WORKER["env"]]
    (settings,) = documents("dask.yaml")
    for name, value in SETTINGS.items():
        key = name.removeprefix("DASK_").lower().replace("__", ".")
        assert dask.config.get(key, config=settings) == dask.config.interpret_value(value)


def test_composes_prefect_keeps_its_leases_over_a_restart():
    assert LEASES_ON_DISK.items() <= SERVICES["prefect"]["environment"].items()


def test_every_form_of_slurms_wall_time_is_read():
    seconds_of = runpy.run_path(str(DEPLOY / "slurm.py"))["seconds_of"]
    forms = {"90": 5400, "90:30": 5430, "04:00:00": 14400, "1-2": 93600, "1-2:30": 95400, "1-0:0:5": 86405}
    assert {form: seconds_of(form) for form in forms} == forms
