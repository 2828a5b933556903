package yarngate;

import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;

/**
 * The values of one Configuration, with the answers that lead an AM to the cluster it runs on. The job's own values
 * are never changed, so settings that it lists, writes out or hands to a child job are still its own.
 */
@SuppressWarnings("serial")
public final class Settings extends Properties {
  /** What the gateway and the relay wrote for this container. Pins, in the package launch, describes the keys. */
  static final Properties PINS = new Properties();

  private static final String NODE = System.getenv("NM_HOST");
  private static final String RM = "yarn.resourcemanager.";
  /** The ids of an HA cluster's RMs are this and a number from 0. */
  private static final String ID = "yarngate";
  private static final String MASTER_CLIENTS =
      ".*\\.(ApplicationMasterProtocol|ContainerManagementProtocol|AMRMProtocol|ContainerManager)PBClientImpl\\.<init>";

  @Override
  public String getProperty(String key) {
    String own = super.getProperty(key);
    String pinned = pinned(key, own);
    // Configuration also reads values to write itself out, and to check final keys.
    return pinned == own || !calledFrom("org\\.apache\\.hadoop\\.conf\\.Configuration\\.get(Raw)?") ? own : pinned;
  }

  private String pinned(String key, String own) {
    String fixed = PINS.getProperty("set." + key);
    if (fixed != null) {
      return fixed.isEmpty() ? null : fixed;
    }
    if (key.startsWith(RM) && PINS.containsKey("schedulers")) {
      return resourceManager(key.substring(RM.length()), own);
    }
    // Only calls to the scheduler and to NodeManagers go to the relay.
    if (key.equals("hadoop.rpc.socket.factory.class.default") && PINS.containsKey("relay")) {
      return calledFrom(MASTER_CLIENTS) ? "org.apache.hadoop.net.SocksSocketFactory" : own;
    }
    if (key.equals("hadoop.socks.server") && PINS.containsKey("relay")) {
      return calledFrom(MASTER_CLIENTS) ? PINS.getProperty("relay") : own;
    }
    // A client's settings record the RPC engines that its own jars chose. From 3.3 on, Hadoop lets such a record stand,
    // and then cannot use it. So these jars choose for themselves, as they did before.
    if (key.startsWith("rpc.engine.") && "org.apache.hadoop.ipc.ProtobufRpcEngine".equals(own)) {
      return calledFrom(".*\\.RPC\\.setProtocolEngine") ? null : own;
    }
    return own;
  }

  /** Takes a key without its prefix. It may end in the id of an RM: the job's own, or one of ours. */
  private String resourceManager(String key, String own) {
    List<String> schedulers = pins("schedulers");
    if (is(key, "scheduler.address")) {
      String address = pick(schedulers, key);
      return address.startsWith(":") ? NODE + address : address;
    }
    if ((is(key, "webapp.address") || is(key, "webapp.https.address")) && PINS.containsKey("webs")) {
      return pick(pins("webs"), key);
    }
    if (is(key, "address")) {
      return pick(clientAddresses(key), key);
    }
    if (key.equals("principal") && PINS.containsKey("principal")
        && leadsHere(ownAddresses("address." + ID)) && Gateway.ANSWERS) {
      return PINS.getProperty("principal");
    }
    // Up to 2.8, an AM's page asks the admin ports which RM is active. Hadoop derives any other address from the host.
    if (key.startsWith("admin.address." + ID) && PINS.containsKey("admins")) {
      return pick(pins("admins"), key);
    }
    if (key.startsWith("hostname." + ID)) {
      return pick(schedulers, key).replaceFirst(":\\d+$", "");
    }
    if (schedulers.size() == 1) {
      return own;
    }
    // One list of ids serves the scheduler and the client port alike, so it must be long enough for both.
    if (key.equals("ha.rm-ids")) {
      String ids = ID + 0;
      for (int i = 1; i < Math.max(schedulers.size(), ownAddresses("address." + ID).size()); i++) {
        ids += "," + ID + i;
      }
      return ids;
    }
    // Without an id, Hadoop looks for the one RM that is on this host, and fails if it finds two.
    if (key.equals("ha.id") && (own == null || !own.startsWith(ID))) {
      return ID + 0;
    }
    return key.equals("ha.enabled") ? "true" : own;
  }

  /** A job that names the gateway, or some other cluster, keeps that address. Any other is given the gateway's. */
  private List<String> clientAddresses(String key) {
    List<String> own = ownAddresses(key);
    if (!leadsHere(own)) {
      return own;
    }
    return pins(Gateway.ANSWERS ? "gateway" : "rms");
  }

  private static boolean leadsHere(List<String> addresses) {
    if (addresses.isEmpty()) {
      return true;
    }
    String first = addresses.get(0);
    return first.startsWith("0.0.0.0") || pins("rms").contains(first) || pins("unusable").contains(first);
  }

  /** This is loaded, and so tries the gateway, only when an AM first needs a client address that it does not have. */
  private static final class Gateway {
    static final boolean ANSWERS = answers(PINS.getProperty("gateway"));

    /** A node that cannot reach the gateway is left with its own cluster, as it would be with no gateway. */
    private static boolean answers(String address) {
      if (address == null) {
        return false;
      }
      int colon = address.lastIndexOf(':');
      try {
        Socket socket = new Socket();
        try {
          socket.connect(new InetSocketAddress(address.substring(0, colon), Integer.parseInt(address.substring(colon + 1))), 3000);
        } finally {
          socket.close();
        }
        return true;
      } catch (Exception e) {
        System.err.println("yarngate: this job's own calls go to its cluster, since " + address + " cannot be reached: " + e);
        return false;
      }
    }
  }

  /** Returns what the job itself has for a key of the client port. One of our ids stands for all of the job's. */
  private List<String> ownAddresses(String key) {
    List<String> suffixes = new ArrayList<String>();
    if (!key.startsWith("address." + ID)) {
      suffixes.add(key.substring("address".length()));
    } else if (own("ha.enabled").equalsIgnoreCase("true")) {
      for (String id : own("ha.rm-ids").split(",")) {
        suffixes.add("." + id.trim());
      }
    } else {
      suffixes.add("");
    }
    List<String> addresses = new ArrayList<String>();
    for (String suffix : suffixes) {
      String host = own("hostname" + suffix);
      String address = own("address" + suffix).replace("${" + RM + "hostname" + suffix + "}", host);
      address = address.isEmpty() ? host : address;
      if (!address.isEmpty()) {
        addresses.add(address.contains(":") || address.contains("$") ? address : address + ":8032");
      }
    }
    return addresses;
  }

  private String own(String key) {
    String value = super.getProperty(RM + key);
    return value == null ? "" : value.trim();
  }

  private static boolean is(String key, String name) {
    return key.equals(name) || key.startsWith(name + ".");
  }

  private static List<String> pins(String name) {
    return Arrays.asList(PINS.getProperty(name, "").split(","));
  }

  /** Goes round the list for one of our ids, and takes the first otherwise. */
  private static String pick(List<String> addresses, String key) {
    String id = key.substring(key.lastIndexOf('.') + 1);
    int index = id.matches(ID + "\\d{1,4}") ? Integer.parseInt(id.substring(ID.length())) : 0;
    return addresses.get(index % addresses.size());
  }

  /** Looks for CLASS.METHOD among the callers. Few keys lead here, and those only while a connection is set up. */
  private static boolean calledFrom(String pattern) {
    for (StackTraceElement frame : new Throwable().getStackTrace()) {
      if ((frame.getClassName() + "." + frame.getMethodName()).matches(pattern)) {
        return true;
      }
    }
    return false;
  }
}
