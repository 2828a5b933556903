import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.net.InetSocketAddress;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Drives the YARN client of whichever release is on the class path. It uses reflection alone, so one
 * build serves them all, and one JVM serves many commands, each on a thread of its own.
 *
 * <p>A command is a line of URL-encoded words: an id, the caller's options joined by ';', a verb, and
 * its arguments. The answer is a line with that id and a JSON object that has "value" or "error".
 */
public final class Driver {
  private static final String HADOOP = "org.apache.hadoop.";
  private static final String YARN = HADOOP + "yarn.";
  private static final String RECORDS = YARN + "api.records.";
  private static final String MESSAGES = YARN + "api.protocolrecords.";
  private static final PrintStream ANSWERS = new PrintStream(System.out, true, StandardCharsets.UTF_8);
  private static final Map<String, Driver> CALLERS = new ConcurrentHashMap<>();

  private final Map<String, String> options;
  private final Object user;
  private Object conf;
  private Object client;
  private Object protocol;

  public static void main(String[] args) throws Exception {
    System.setOut(System.err);
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      List<String> words = new ArrayList<>();
      for (String word : line.split(" ", -1)) {
        words.add(URLDecoder.decode(word, StandardCharsets.UTF_8));
      }
      new Thread(() -> ANSWERS.println(words.get(0) + " " + answer(words))).start();
    }
    Runtime.getRuntime().halt(0);
  }

  private static String answer(List<String> words) {
    try {
      Driver caller;
      synchronized (CALLERS) {
        if (!CALLERS.containsKey(words.get(1))) {
          CALLERS.put(words.get(1), new Driver(pairs(Arrays.asList(words.get(1).split(";")))));
        }
        caller = CALLERS.get(words.get(1));
      }
      PrivilegedExceptionAction<Object> action = () -> caller.run(words.get(2), words.subList(3, words.size()));
      return "{\"value\":" + json(call(caller.user, "doAs", action), 0) + "}";
    } catch (Throwable thrown) {
      thrown.printStackTrace();
      Throwable cause = thrown;
      while (cause.getMessage() == null && cause.getCause() != null) {
        cause = cause.getCause();
      }
      return "{\"error\":" + json(cause.getClass().getSimpleName() + ": " + cause.getMessage(), 0) + "}";
    }
  }

  private Driver(Map<String, String> options) throws Exception {
    this.options = options;
    Class<?> users = Class.forName(HADOOP + "security.UserGroupInformation");
    String name = options.get("user");
    String actor = options.getOrDefault("real", name);
    Object login = options.containsKey("keytab")
        ? call(users, "loginUserFromKeytabAndReturnUGI", actor, options.get("keytab"))
        : call(users, "createRemoteUser", actor);
    user = options.containsKey("real") ? call(users, "createProxyUser", name, login) : login;
    if (options.containsKey("token")) { // holding any token makes a client open with SASL
      Object kind = make(HADOOP + "io.Text", "RM_DELEGATION_TOKEN");
      Object service = make(HADOOP + "io.Text", options.get("rm"));
      call(user, "addToken", make(HADOOP + "security.token.Token", new byte[] {0}, new byte[] {1}, kind, service));
    }
  }

  private Object run(String verb, List<String> args) throws Exception {
    if (verb.equals("yarn")) {
      return command(args);
    }
    connect();
    if (options.containsKey("context")) {
      call(Class.forName(HADOOP + "ipc.CallerContext"), "setCurrent", call(make(HADOOP + "ipc.CallerContext$Builder", options.get("context")), "build"));
    }
    return switch (verb) {
      case "submit" -> submit(pairs(args));
      case "master" -> becomeMaster(args.get(0));
      case "raw" -> raw(args.get(0), args.get(1));
      case "call" -> api(args.get(0), args.subList(1, args.size()));
      default -> throw new IllegalArgumentException("unknown verb " + verb);
    };
  }

  private synchronized void connect() throws Exception {
    if (protocol != null) {
      return;
    }
    conf = make(YARN + "conf.YarnConfiguration");
    String[] addresses = options.get("rm").split(",");
    call(conf, "set", "yarn.resourcemanager.address", addresses[0]);
    if (addresses.length > 1) {
      call(conf, "set", "yarn.resourcemanager.ha.enabled", "true");
      call(conf, "set", "yarn.resourcemanager.ha.rm-ids", "0,1");
      call(conf, "set", "yarn.resourcemanager.address.0", addresses[0]);
      call(conf, "set", "yarn.resourcemanager.address.1", addresses[1]);
    }
    for (Map.Entry<String, String> option : options.entrySet()) {
      if (option.getKey().contains(".")) {
        call(conf, "set", option.getKey(), option.getValue());
      }
    }
    if (options.containsKey("hadoop.rpc.protection")) { // in old releases it holds for the whole JVM
      call(Class.forName(HADOOP + "security.SaslRpcServer"), "init", conf);
    }
    String implementation = exists(YARN + "client.YarnClientImpl") ? "client.YarnClientImpl" : "client.api.impl.YarnClientImpl";
    if (!exists(YARN + implementation)) { // 2.0.0-alpha has no client library
      String[] address = addresses[0].split(":");
      protocol = call(call(Class.forName(YARN + "ipc.YarnRPC"), "create", conf), "getProxy",
          Class.forName(YARN + "api.ClientRMProtocol"), new InetSocketAddress(address[0], Integer.parseInt(address[1])), conf);
      return;
    }
    client = make(YARN + implementation);
    call(client, "init", conf);
    call(client, "start");
    Field rmClient = client.getClass().getDeclaredField("rmClient");
    rmClient.setAccessible(true);
    protocol = rmClient.get(client);
  }

  /** Makes raw calls go to the scheduler from now on, as those of an unmanaged AM. */
  private Object becomeMaster(String application) throws Exception {
    Object token = call(client, "getAMRMToken", id(application));
    if (token == null) {
      throw new IllegalStateException(application + " has no token yet");
    }
    call(user, "addToken", token);
    protocol = call(Class.forName(YARN + "client.ClientRMProxy"), "createRMProxy", conf, Class.forName(YARN + "api.ApplicationMasterProtocol"));
    return null;
  }

  /** Calls a method of YarnClient, with its arguments given as text. */
  private Object api(String name, List<String> args) throws Exception {
    if (client == null) {
      return withoutLibrary(name, args);
    }
    String own = name.equals("getApplications") && !has(client, name) ? "getApplicationList" : name;
    for (Method method : client.getClass().getMethods()) {
      Class<?>[] types = method.getParameterTypes();
      boolean varargs = method.isVarArgs() && args.isEmpty();
      if (method.getName().equals(own) && (types.length == args.size() || varargs)) {
        Object[] values = new Object[types.length];
        for (int i = 0; i < types.length; i++) {
          values[i] = varargs ? Array.newInstance(types[i].getComponentType(), 0) : parse(types[i], args.get(i));
        }
        return invoke(method, client, values);
      }
    }
    throw new NoSuchMethodException(name);
  }

  private Object withoutLibrary(String name, List<String> args) throws Exception {
    return switch (name) {
      case "getYarnClusterMetrics" -> call(call(protocol, "getClusterMetrics", message("GetClusterMetrics")), "getClusterMetrics");
      case "getNodeReports" -> call(call(protocol, "getClusterNodes", message("GetClusterNodes")), "getNodeReports");
      case "getApplications" -> call(call(protocol, "getAllApplications", message("GetAllApplications")), "getApplicationList");
      case "getQueueInfo" -> call(call(protocol, name, set(message("GetQueueInfo"), "QueueName", args.get(0))), name);
      case "getApplicationReport" -> call(call(protocol, name, set(message("GetApplicationReport"), "ApplicationId", id(args.get(0)))), name);
      case "killApplication" -> call(protocol, "forceKillApplication", set(message("KillApplication"), "ApplicationId", id(args.get(0))));
      default -> throw new NoSuchMethodException(name);
    };
  }

  private static Object parse(Class<?> type, String text) throws Exception {
    Class<?> converter = Class.forName(YARN + "util.ConverterUtils");
    return switch (type.getSimpleName()) {
      case "ApplicationId", "ApplicationAttemptId", "ContainerId" -> call(converter, "to" + type.getSimpleName(), text);
      case "Text" -> make(type.getName(), text);
      default -> text;
    };
  }

  private static Object id(String text) throws Exception {
    return parse(Class.forName(RECORDS + "ApplicationId"), text);
  }

  /** Gets an id, unless one is given, and submits a job under it as an application's own client would. */
  private String submit(Map<String, String> job) throws Exception {
    Object id = job.containsKey("id") ? id(job.get("id"))
        : call(call(protocol, "getNewApplication", message("GetNewApplication")), "getApplicationId");
    Object size = set(record("Resource"), "Memory", Integer.parseInt(job.getOrDefault("memory", "128")));
    if (has(size, "setVirtualCores")) {
      set(size, "VirtualCores", Integer.parseInt(job.getOrDefault("vcores", "1")));
    }
    Map<String, String> environment = new HashMap<>();
    job.forEach((key, value) -> {
      if (key.startsWith("env.")) {
        environment.put(key.substring(4), value);
      }
    });
    Map<String, Object> files = new HashMap<>(Map.of("job.sh", localFile(new File(job.get("file")))));
    for (Map.Entry<String, String> entry : job.entrySet()) {
      if (entry.getKey().startsWith("file.")) {
        files.put(entry.getKey().substring(5), localFile(new File(entry.getValue())));
      }
    }
    Object launch = set(record("ContainerLaunchContext"), "Commands", List.of(job.get("command").replace("@ID@", id.toString())),
        "Environment", environment, "LocalResources", files);
    Object priority = set(record("Priority"), "Priority", 0);
    Object context = set(record("ApplicationSubmissionContext"), "ApplicationId", id, "AMContainerSpec", launch,
        "ApplicationName", job.getOrDefault("name", "job"), "Queue", job.getOrDefault("queue", "default"), "Priority", priority);
    if (job.containsKey("sizeAsRequest")) { // as MapReduce does from 2.8 on
      Object request = set(record("ResourceRequest"), "Priority", priority, "ResourceName", "*", "Capability", size, "NumContainers", 1);
      set(context, "AMContainerResourceRequest", request);
    } else {
      set(has(context, "setResource") ? context : launch, "Resource", size);
    }
    if (has(context, "setUser")) {
      set(context, "User", options.get("user"));
      set(launch, "User", options.get("user"));
    }
    if (job.containsKey("type")) {
      set(context, "ApplicationType", job.get("type"));
    }
    if (job.containsKey("tag")) {
      set(context, "ApplicationTags", new HashSet<>(List.of(job.get("tag"))));
    }
    if (job.containsKey("label")) {
      set(context, "NodeLabelExpression", job.get("label"));
    }
    if (client == null) {
      call(protocol, "submitApplication", set(message("SubmitApplication"), "ApplicationSubmissionContext", context));
    } else {
      call(client, "submitApplication", context);
    }
    return id.toString();
  }

  private static Object localFile(File file) throws Exception {
    Object url = set(record("URL"), "Scheme", "file", "Port", -1, "File", file.getPath());
    return set(record("LocalResource"), "Resource", url, "Size", file.length(), "Timestamp", file.lastModified(),
        "Type", call(Class.forName(RECORDS + "LocalResourceType"), "valueOf", "FILE"),
        "Visibility", call(Class.forName(RECORDS + "LocalResourceVisibility"), "valueOf", "APPLICATION"));
  }

  /** Calls any method of the protocol, with its request in protobuf's text format. */
  private Object raw(String name, String text) throws Exception {
    Class<?> request = null;
    for (Method method : protocol.getClass().getMethods()) {
      if (method.getName().equals(name)) {
        request = method.getParameterTypes()[0];
      }
    }
    if (request == null) {
      throw new NoSuchMethodException(name);
    }
    String implementation = MESSAGES + "impl.pb." + request.getSimpleName() + "PBImpl";
    Class<?> proto = Class.forName(implementation).getMethod("getProto").getReturnType();
    Object builder = call(proto, "newBuilder");
    call(Class.forName(proto.getSuperclass().getPackageName() + ".TextFormat"), "merge", text, builder);
    return call(protocol, name, make(implementation, call(builder, "build")));
  }

  /** Runs a class of the yarn command, which makes its own client from yarn-site.xml. */
  private String command(List<String> args) throws Exception {
    synchronized (Driver.class) {
      System.setProperty("rm.address", options.get("rm"));
      ByteArrayOutputStream output = new ByteArrayOutputStream();
      PrintStream printer = new PrintStream(output, true, StandardCharsets.UTF_8);
      Object tool = set(make(YARN + "client.cli." + args.get(0)), "SysOutPrintStream", printer, "SysErrPrintStream", printer);
      String[] rest = args.subList(1, args.size()).toArray(new String[0]);
      Object code = call(Class.forName(HADOOP + "util.ToolRunner"), "run", tool, rest);
      call(tool, "stop");
      if (!code.equals(0)) {
        throw new IllegalStateException("exit code " + code + ": " + output);
      }
      return output.toString(StandardCharsets.UTF_8);
    }
  }

  /** Shows a record by its getters, so that each is tried on what the server sent. */
  private static String json(Object value, int depth) {
    if (value == null) {
      return "null";
    }
    if (value instanceof Collection<?> items) {
      StringJoiner list = new StringJoiner(",", "[", "]");
      items.forEach(item -> list.add(json(item, depth + 1)));
      return list.toString();
    }
    Map<?, ?> fields = value instanceof Map<?, ?> map ? map : depth < 8 ? getters(value) : null;
    if (fields != null) {
      StringJoiner object = new StringJoiner(",", "{", "}");
      fields.forEach((key, item) -> object.add(json(key.toString(), 0) + ":" + json(item, depth + 1)));
      return object.toString();
    }
    StringBuilder text = new StringBuilder("\"");
    for (char c : value.toString().toCharArray()) {
      text.append(c < ' ' || c == '"' || c == '\\' ? String.format("\\u%04x", (int) c) : String.valueOf(c));
    }
    return text.append('"').toString();
  }

  private static Map<String, Object> getters(Object record) {
    String type = record.getClass().getName();
    if (!type.endsWith("PBImpl") || type.endsWith("IdPBImpl")) {
      return null;
    }
    Map<String, Object> fields = new TreeMap<>();
    for (Method method : record.getClass().getMethods()) {
      String name = method.getName();
      if (name.startsWith("get") && method.getParameterCount() == 0 && !Modifier.isStatic(method.getModifiers())
          && !name.equals("getClass") && !name.equals("getProto")) {
        try {
          fields.put(name.substring(3), invoke(method, record));
        } catch (Exception thrown) {
          fields.put(name.substring(3), "THROWS " + thrown);
        }
      }
    }
    return fields;
  }

  private static Map<String, String> pairs(List<String> words) {
    Map<String, String> pairs = new HashMap<>();
    words.forEach(word -> pairs.put(word.split("=", 2)[0], word.split("=", 2)[1]));
    return pairs;
  }

  private static Object record(String name) throws Exception {
    return call(Class.forName(YARN + "util.Records"), "newRecord", Class.forName(RECORDS + name));
  }

  private static Object message(String name) throws Exception {
    return make(MESSAGES + "impl.pb." + name + "RequestPBImpl");
  }

  private static Object set(Object record, Object... namesAndValues) throws Exception {
    for (int i = 0; i < namesAndValues.length; i += 2) {
      call(record, "set" + namesAndValues[i], namesAndValues[i + 1]);
    }
    return record;
  }

  private static boolean exists(String className) {
    return Driver.class.getResource("/" + className.replace('.', '/') + ".class") != null;
  }

  private static boolean has(Object target, String name) {
    return Arrays.stream(target.getClass().getMethods()).anyMatch(method -> method.getName().equals(name));
  }

  private static Object make(String className, Object... args) throws Exception {
    for (Constructor<?> constructor : Class.forName(className).getConstructors()) {
      if (accepts(constructor.getParameterTypes(), args)) {
        return constructor.newInstance(args);
      }
    }
    throw new NoSuchMethodException("new " + className);
  }

  /** Calls a method of an object, or a static one of a class. */
  private static Object call(Object target, String name, Object... args) throws Exception {
    for (Method method : (target instanceof Class<?> type ? type : target.getClass()).getMethods()) {
      if (method.getName().equals(name) && accepts(method.getParameterTypes(), args)) {
        return invoke(method, target, args);
      }
    }
    throw new NoSuchMethodException(target + " has no " + name);
  }

  private static Object invoke(Method method, Object target, Object... args) throws Exception {
    try {
      method.trySetAccessible();
      return method.invoke(target, args);
    } catch (InvocationTargetException wrapped) {
      throw wrapped.getCause() instanceof Exception cause ? cause : wrapped;
    }
  }

  private static boolean accepts(Class<?>[] types, Object[] args) {
    boolean fits = types.length == args.length;
    for (int i = 0; fits && i < types.length; i++) {
      fits = types[i].isPrimitive() ? args[i] instanceof Number : types[i].isInstance(args[i]);
    }
    return fits;
  }
}
