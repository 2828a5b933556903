import java.io.StringWriter;
import org.apache.hadoop.conf.Configuration;

/**
 * Sets each KEY=VALUE among its arguments in code, on a Configuration with no defaults, and prints each other KEY.
 * Then it prints those settings as it would hand them on, and has a child JVM print its version.
 */
public final class Lookup {
  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration(false);
    for (String arg : args) {
      String[] pair = arg.split("=", 2);
      if (pair.length == 2) {
        conf.set(pair[0], pair[1]);
      } else {
        System.out.println(arg + " is " + new Configuration(conf).get(arg));
      }
    }
    StringWriter written = new StringWriter();
    conf.writeXml(written);
    System.out.println("handed on: " + written.toString().replace("\n", ""));
    System.out.println("options of its environment: " + System.getenv("JAVA_TOOL_OPTIONS"));
    new ProcessBuilder(System.getProperty("java.home") + "/bin/java", "-version").inheritIO().start().waitFor();
  }
}
