"""What can be checked of the deployment without a Docker engine, a cluster or Grafana."""

import subprocess

import yaml

from deploy.grafana.build import JSON_FILE, build
from evalq.providers.catalog import Catalog
from evalq.providers.model import Params
from evalq.runner.cli.main import build_app
from tests.support.stack import DEPLOY, compose_services
from tests.support.tools import need


def default_timeout_s():
    catalog = Catalog.load(None, {})
    return catalog.access(catalog.resolve("ollama/any", Params())).timeout_s


def test_the_committed_dashboard_is_the_generated_one():
    assert JSON_FILE.read_text() == build(), "Run `make dashboard`."


def test_every_alert_has_a_runbook_and_passes_its_unit_test():
    folder = DEPLOY / "prometheus"
    for check in (
        "check config prometheus.yml",
        "check rules alerts.yml",
        "test rules alerts.test.yml",
    ):
        subprocess.run([need("promtool"), *check.split()], cwd=folder, check=True)
    (group,) = yaml.safe_load((folder / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]:
        assert "`evalq " in rule["annotations"]["runbook"]
        assert f'alertname="{rule["alert"]}"' in (folder / "alerts.test.yml").read_text()


def test_compose_pins_its_images_and_opens_ports_on_loopback_only(tmp_path):
    services = compose_services(tmp_path)
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    for service in services.values():
        assert "build" in service or service["image"].partition(":")[2].count(".") == 2
    assert 60 * int(services["worker"]["stop_grace_period"].partition("m")[0]) > default_timeout_s()


def test_grafana_is_provisioned_with_files_that_are_mounted(tmp_path):
    grafana = compose_services(tmp_path)["grafana"]
    mounts = {
        volume["target"]: DEPLOY / volume["source"].removeprefix(f"{tmp_path}/")
        for volume in grafana["volumes"]
    }
    provisioning = mounts["/etc/grafana/provisioning"]
    (provider,) = yaml.safe_load((provisioning / "dashboards/evalq.yaml").read_text())["providers"]
    folder = provider["options"]["path"]
    assert mounts[folder] == JSON_FILE.parent
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert home == f"{folder}/{JSON_FILE.name}"


def test_the_manifests_build_and_give_evalq_arguments_that_it_takes():
    built = subprocess.check_output([need("kubectl"), "kustomize", DEPLOY / "kubernetes"])
    found = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(built)}
    for name in ("evalq-serve", "evalq-worker"):
        pod = found["Deployment", name]["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        _, parsed, _ = build_app().parse_args(container["args"], exit_on_error=False)
        assert container["ports"] == [{"name": "http", "containerPort": parsed.kwargs["port"]}]
        assert container["livenessProbe"]["httpGet"] == {"path": "/healthz", "port": "http"}
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["envFrom"][-1]["secretRef"]["name"] == "evalq-replies"
    assert container["envFrom"][0] == {"secretRef": {"name": "evalq-keys"}}
    assert pod["terminationGracePeriodSeconds"] > default_timeout_s()
    assert found["ScaledObject", name]["spec"]["scaleTargetRef"] == {"name": name}
