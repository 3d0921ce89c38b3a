// fabric8's elector and informer, with their default transport. It follows the contract in ../../roll.ts.
import io.fabric8.kubernetes.api.model.ReplicationController;
import io.fabric8.kubernetes.client.KubernetesClient;
import io.fabric8.kubernetes.client.KubernetesClientBuilder;
import io.fabric8.kubernetes.client.KubernetesClientException;
import io.fabric8.kubernetes.client.Version;
import io.fabric8.kubernetes.client.dsl.base.PatchContext;
import io.fabric8.kubernetes.client.dsl.base.PatchType;
import io.fabric8.kubernetes.client.extended.leaderelection.LeaderCallbacks;
import io.fabric8.kubernetes.client.extended.leaderelection.LeaderElectionConfigBuilder;
import io.fabric8.kubernetes.client.extended.leaderelection.resourcelock.LeaseLock;
import io.fabric8.kubernetes.client.informers.ResourceEventHandler;
import java.time.Duration;
import java.util.concurrent.CountDownLatch;

public class Controller {
  public static void main(String[] args) throws Exception {
    tell("version", "\"fabric8 " + Version.clientVersion() + ", Java " + System.getProperty("java.version") + "\"");
    var client = new KubernetesClientBuilder().build();
    var informer = client.replicationControllers().inAnyNamespace().inform(new ResourceEventHandler<>() {
      public void onAdd(ReplicationController work) {
        tell("cached", "\"" + work.getMetadata().getNamespace() + "\"");
      }

      public void onUpdate(ReplicationController old, ReplicationController work) {}

      public void onDelete(ReplicationController work, boolean finalStateUnknown) {}
    });

    // As in most Java operators, the identity outlives a restart and nothing releases the Lease at SIGTERM.
    var leading = new CountDownLatch(1);
    var election = new LeaderElectionConfigBuilder()
        .withName(System.getenv("LOCK"))
        .withLock(new LeaseLock(client.getNamespace(), System.getenv("LOCK"), System.getenv("POD")))
        .withLeaseDuration(Duration.ofSeconds(Long.parseLong(System.getenv("LEASE_SECONDS"))))
        .withRenewDeadline(Duration.ofSeconds(30))
        .withRetryPeriod(Duration.ofSeconds(2))
        .withLeaderCallbacks(new LeaderCallbacks(leading::countDown, () -> System.exit(1), leader -> {}))
        .build();
    client.leaderElector().withConfig(election).build().start();
    leading.await();

    tell("foreign", serve(client, System.getenv("FOREIGN"), 0));
    for (; ; Thread.sleep(200)) {
      for (var work : informer.getStore().list()) {
        var generation = work.getMetadata().getGeneration();
        if (generation.equals(work.getStatus().getObservedGeneration())) continue;
        serve(client, work.getMetadata().getNamespace(), generation);
      }
    }
  }

  static int serve(KubernetesClient client, String namespace, long generation) {
    var work = new ReplicationController().edit().withNewMetadata().withName("work").endMetadata().build();
    try {
      client.replicationControllers().inNamespace(namespace).resource(work).subresource("status")
          .patch(PatchContext.of(PatchType.JSON_MERGE), "{\"status\":{\"observedGeneration\":" + generation + "}}");
      return 200;
    } catch (KubernetesClientException error) {
      System.err.println(error.getMessage());
      return error.getCode();
    }
  }

  static void tell(String key, Object json) {
    System.out.println("TELL " + key + " " + json);
  }
}
