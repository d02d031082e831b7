"""Rollouts as a workload's users see them. Nothing here stands in for a kubelet, a container or a controller."""

import story
import workloads


class Rollouts(story.Story):
    def test_a_healthy_rollout_takes_one_pod_of_four_at_a_time(self) -> None:
        self.begin(2, workloads.deployment(4))

        code, client = self.roll()

        self.assertEqual(code, 0, self.said)
        self.assertGreaterEqual(client.lowest, 3, self.said)
        self.assert_in_service("two")
        self.wait_for_pods()

    def test_a_version_on_which_no_pod_starts_is_turned_back(self) -> None:
        self.begin(2, workloads.deployment(4))
        instances, launch = self.instances(), self.group()["LaunchTemplate"]

        # The node is Ready, but kubelet cannot make a sandbox for any pod.
        code, client = self.roll(("--resolv-conf=/no/such/file",), readyTimeout="30s")

        self.assertEqual(code, 3, self.said)
        self.assertGreaterEqual(client.lowest, 3, self.said)
        self.wait_for("the old instance to return", lambda: "Pending" not in self.instances().values())
        self.assertEqual(self.instances(), instances, self.said)
        self.assertEqual(self.group()["LaunchTemplate"], launch, self.said)
        self.assert_in_service("one")
        self.wait_for_pods()
        events = self.api.get("/api/v1/events?fieldSelector=reason=FailedCreatePodSandBox")["items"]
        self.assertIn("/no/such/file", str(events), f"the canary failed for another reason; {self.said}")

    def test_an_instance_is_terminated_only_after_its_volume_has_detached(self) -> None:
        self.begin(1, workloads.database())
        old_node = self.disk.attached_to()
        self.assertEqual(self.pages(), [old_node])

        code, _ = self.roll()

        self.assertEqual(code, 0, self.said)
        self.assertEqual(self.machines.lost_with_disk, [], self.said)
        self.assert_in_service("two")
        self.assertEqual([self.disk.attached_to()], list(self.machines.running.values()))
        self.wait_for_pods()
        self.assertEqual(self.pages(), [old_node], "the new pod does not serve what the old one wrote")

    def test_a_single_replica_has_no_gap(self) -> None:
        self.begin(1, workloads.deployment(1))

        code, client = self.roll()

        self.assertEqual(code, 0, self.said)
        self.assertEqual(client.moments_with_none, 0, self.said)
        self.assert_in_service("two")
        self.assertEqual(self.pages(), list(self.machines.running.values()))
