import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;
import java.net.URLEncoder;
import org.apache.hadoop.conf.Configuration;

/**
 * Reads each conf folder among its arguments as a daemon does, from the class path. For each it prints a line: "=" and
 * the value of the key "a", or "!" and the error.
 */
public final class ReadConf {
  public static void main(String[] folders) throws Exception {
    for (String folder : folders) {
      Configuration conf = new Configuration();
      conf.setClassLoader(new URLClassLoader(new URL[] {new File(folder).toURI().toURL()}));
      conf.addResource("yarn-default.xml");
      conf.addResource("yarn-site.xml");
      String line;
      try {
        line = "=" + conf.get("a", "").trim();
      } catch (RuntimeException e) {
        line = "!" + e;
      }
      System.out.println(URLEncoder.encode(line, "UTF-8"));
    }
  }
}
