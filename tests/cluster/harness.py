"""What the tests share. Each leaves the cluster as it found it."""

import atexit
import functools
import json
import os
import unittest

from tests.cluster.testbed import machines, stream
from tests.cluster.testbed.cluster import create, get, is_ready, must, run
from tests.e2e.objects import NODE_SELECTOR, name_of, namespace
from tests.e2e.testbed.waiting import eventually

needs_containers = unittest.skipUnless(machines.ARE_CONTAINERS, "NOT RUN: the nodes are not known to be containers")
FAIL_CLOSED = "--set=failurePolicy=Fail"

figures = []


@atexit.register
def print_figures():
    print("\nMeasured:", *figures, sep="\n  ")


def report(what, figure):
    """No test passes or fails by these."""
    figures.append(f"{what}: {figure}")


def add_namespace(name, annotations=None):
    must("kubectl", "create", "--filename=-", stdin=namespace(name, annotations))
    eventually(lambda: run("kubectl", "get", "serviceaccount/default", "-n", name).returncode == 0, "its account")


def delete_namespaces(*names):
    must("kubectl", "delete", "namespace", *names, "--ignore-not-found")


@functools.cache
def prepare_cluster():
    if run("kubectl", "get", "namespace", "berth-system").returncode == 0:
        raise AssertionError("Berth is installed in this cluster, and the suite would remove it")
    selector = ",".join(f"{key}={value}" for key, value in stream.SELECTOR.items())
    add_namespace(stream.NAMESPACE, {NODE_SELECTOR: selector})
    atexit.register(delete_namespaces, stream.NAMESPACE)


def busybox(script, **container):
    """The fields of a pod that runs this script."""
    container = {"name": "app", "image": os.environ["BUSYBOX_IMAGE"], "command": ["sh", "-c", script], **container}
    return {"containers": [container], "terminationGracePeriodSeconds": 1}


def try_out(item, where="default"):
    """A dry run."""
    return create(where, item, "--dry-run=server")


def drain(node, *flags):
    return run("kubectl", "drain", node, "--ignore-daemonsets", "--delete-emptydir-data", *flags)


def pods_of(namespace, app):
    return get("pods", "--namespace", namespace, f"--selector=app={app}")["items"]


def running_pod(namespace, app):
    (found,) = eventually(lambda: list(filter(is_ready, pods_of(namespace, app))), f"{app} to run", seconds=90)
    return found


def run_in(running, *command):
    return must("kubectl", "exec", "--namespace", running["metadata"]["namespace"], name_of(running), "--", *command)


def doctor(*flags):
    """The exit code, and the checks by their subjects."""
    finished = run("berth", "doctor", "--output=json", *flags)
    if not finished.stdout:
        raise AssertionError(finished.stderr)
    return finished.returncode, {check["subject"]: check for check in json.loads(finished.stdout)["checks"]}


def wait_until_reached():
    """kube-proxy hears of a ready replica a moment after everyone else."""
    eventually(lambda: doctor()[0] == 0, "the API server to reach Berth")


class Case(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        prepare_cluster()

    def add_namespace(self, name, annotations=None):
        self.addCleanup(delete_namespaces, name)
        add_namespace(name, annotations)

    def assert_created(self, where, item):
        """Gives the warnings."""
        created = create(where, item)
        self.assertEqual(created.returncode, 0, created.stderr)
        return created.stderr

    def assert_all_right(self, admissions, event):
        admissions.wait_until_steady()
        self.assertEqual(admissions.faults(), [])
        report(event, admissions.tally())

    def assert_none(self, admissions, *outcomes):
        self.assertEqual(admissions.ending_in(*outcomes), [])
