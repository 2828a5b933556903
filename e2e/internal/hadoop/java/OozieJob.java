import java.io.OutputStream;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceType;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.URL;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * Plays three parts, by its first argument. "submit" is Oozie's server, which starts the real LauncherAM. "action" runs
 * within that launcher, submits a child, and follows it. "child" is that job's AM. Then come the options for Java,
 * and the class path of Oozie and of this class. After those, "submit" takes NAME=value for the launcher.
 */
public final class OozieJob {
  public static void main(String[] args) throws Exception {
    if (args[0].equals("submit")) {
      submit(args);
    } else if (args[0].equals("action")) {
      Configuration conf = new Configuration(false);
      conf.addResource(new Path("file://" + System.getProperty("oozie.action.conf.xml")));
      run(conf, "child", "OozieJob child", args, new HashMap<>(), new HashMap<>());
    } else {
      AMRMClient<AMRMClient.ContainerRequest> scheduler = AMRMClient.createAMRMClient();
      scheduler.init(new YarnConfiguration());
      scheduler.start();
      scheduler.registerApplicationMaster("", 0, "");
      scheduler.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
      System.exit(0);
    }
  }

  private static void submit(String[] args) throws Exception {
    Configuration action = new YarnConfiguration();
    FileSystem files = FileSystem.get(action);
    Path folder = files.makeQualified(new Path("oozie/" + System.nanoTime()));
    Configuration launcher = new Configuration(action);
    launcher.set("oozie.submitter.user", UserGroupInformation.getCurrentUser().getShortUserName());
    launcher.set("oozie.action.dir.path", folder.toString());
    launcher.set("oozie.job.id", "workflow");
    launcher.set("oozie.action.id", "workflow@action");
    launcher.set("oozie.action.recovery.id", "recovery");
    launcher.set("oozie.launcher.action.main.class", "OozieJob");
    launcher.setInt("oozie.action.main.arg.count", 3);
    launcher.set("oozie.action.main.arg.0", "action");
    launcher.set("oozie.action.main.arg.1", args[1]);
    launcher.set("oozie.action.main.arg.2", args[2]);

    Map<String, LocalResource> resources = new HashMap<>();
    resources.put("launcher.xml", stage(files, new Path(folder, "launcher.xml"), launcher));
    resources.put("action.xml", stage(files, new Path(folder, "action.xml"), action));
    Map<String, String> variables = new HashMap<>();
    for (int i = 3; i < args.length; i++) {
      variables.put(args[i].split("=", 2)[0], args[i].split("=", 2)[1]);
    }
    run(action, "Oozie Launcher", "org.apache.oozie.action.hadoop.LauncherAM", args, resources, variables);
  }

  private static LocalResource stage(FileSystem files, Path path, Configuration conf) throws Exception {
    try (OutputStream out = files.create(path)) {
      conf.writeXml(out);
    }
    FileStatus file = files.getFileStatus(path);
    return LocalResource.newInstance(URL.fromPath(path), LocalResourceType.FILE, LocalResourceVisibility.APPLICATION,
        file.getLen(), file.getModificationTime());
  }

  /** Submits an AM that runs on the nodes' jars, and fails unless it succeeds. */
  private static void run(Configuration conf, String type, String main, String[] args,
      Map<String, LocalResource> resources, Map<String, String> variables) throws Exception {
    YarnClient client = YarnClient.createYarnClient();
    client.init(conf);
    client.start();
    variables.put("CLASSPATH", args[2] + ":" + String.join(":", YarnConfiguration.DEFAULT_YARN_APPLICATION_CLASSPATH));
    String command = "{{JAVA_HOME}}/bin/java -Xmx256m " + args[1] + " " + main + " 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr";
    ApplicationSubmissionContext job = client.createApplication().getApplicationSubmissionContext();
    job.setApplicationType(type);
    job.setMaxAppAttempts(1);
    job.setResource(Resource.newInstance(2048, 1));
    job.setAMContainerSpec(ContainerLaunchContext.newInstance(resources, variables, Collections.singletonList(command), null, null, null));
    ApplicationId id = client.submitApplication(job);
    ApplicationReport report = client.getApplicationReport(id);
    while (report.getFinalApplicationStatus() == FinalApplicationStatus.UNDEFINED) {
      Thread.sleep(200);
      report = client.getApplicationReport(id);
    }
    client.stop();
    System.out.println(type + " " + id + " " + report.getFinalApplicationStatus());
    if (report.getFinalApplicationStatus() != FinalApplicationStatus.SUCCEEDED) {
      throw new IllegalStateException(report.getDiagnostics());
    }
  }
}
