import java.io.File;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.util.VersionInfo;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.util.Records;

/**
 * An AM on Hadoop's own client libraries, which prints what it sees. Its arguments are sizes in MB, one for each
 * worker. WORKER in its environment is the path of their script. With -Dids, each request has its own allocation id.
 * With -Dkey=NAME, it prints that setting.
 */
public final class Master {
  public static void main(String[] sizes) throws Exception {
    YarnConfiguration conf = new YarnConfiguration();
    System.out.println("hadoop " + VersionInfo.getVersion() + " setting " + conf.get(System.getProperty("key", "none")));
    AMRMClient<ContainerRequest> scheduler = AMRMClient.createAMRMClient();
    NMClient nodes = NMClient.createNMClient();
    scheduler.init(conf);
    scheduler.start();
    nodes.init(conf);
    nodes.start();
    scheduler.registerApplicationMaster("127.0.0.1", 0, "");

    boolean withIds = System.getProperty("ids") != null;
    List<ContainerRequest> open = new ArrayList<>();
    Map<Long, ContainerRequest> byId = new HashMap<>();
    for (String size : sizes) {
      Resource capability = Resource.newInstance(Integer.parseInt(size), 1);
      long id = 100 + open.size();
      ContainerRequest request = !withIds ? new ContainerRequest(capability, null, null, Priority.newInstance(1))
          : ContainerRequest.class.getConstructor(Resource.class, String[].class, String[].class, Priority.class, long.class)
              .newInstance(capability, null, null, Priority.newInstance(1), id);
      byId.put(id, request);
      open.add(request);
      scheduler.addContainerRequest(request);
    }
    int ended = 0;
    int failed = 0;
    while (ended < sizes.length) {
      AllocateResponse response = scheduler.allocate(0.5f);
      for (Container container : response.getAllocatedContainers()) {
        Object id = withIds ? Container.class.getMethod("getAllocationRequestId").invoke(container) : "none";
        ContainerRequest request = withIds ? byId.remove(id) : open.isEmpty() ? null : open.remove(0);
        if (request == null) {
          System.out.println("unasked " + container.getId() + " id " + id);
          scheduler.releaseAssignedContainer(container.getId());
          continue;
        }
        System.out.println("worker id " + id + " asked " + request.getCapability().getMemory() + " got "
            + container.getResource().getMemory() + " on " + container.getNodeId().getHost());
        scheduler.removeContainerRequest(request);
        ContainerLaunchContext launch = Records.newRecord(ContainerLaunchContext.class);
        launch.setCommands(Collections.singletonList("bash " + new File(System.getenv("WORKER")) + " 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"));
        nodes.startContainer(container, launch);
      }
      for (ContainerStatus status : response.getCompletedContainersStatuses()) {
        System.out.println("ended " + status.getContainerId() + " with " + status.getExitStatus() + " " + status.getDiagnostics());
        if (status.getExitStatus() != -100) { // as a released one is
          ended++;
          failed += status.getExitStatus() == 0 ? 0 : 1;
        }
      }
      Thread.sleep(100);
    }
    scheduler.unregisterApplicationMaster(failed == 0 ? FinalApplicationStatus.SUCCEEDED : FinalApplicationStatus.FAILED, "", "");
    System.exit(0);
  }
}
