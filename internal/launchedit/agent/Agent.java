package yarngate;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.security.ProtectionDomain;
import java.util.Collections;
import java.util.Map;
import java.util.Set;

/**
 * Makes Hadoop's Configuration keep its values in a {@link Settings}. Every lookup then passes through that class,
 * whether a framework reads its settings from XML, replays them from a file of its own, or sets them in code.
 *
 * <p>The jar is on the boot class path, so that every class loader finds it and a security manager trusts it.
 * Nodes may run any Java from 6 on, so this code uses nothing later.
 */
public final class Agent implements ClassFileTransformer {
  private static final String CONFIGURATION = "org/apache/hadoop/conf/Configuration";
  private static final String OPTIONS = "JAVA_TOOL_OPTIONS";

  // Tags of the constant pool, and instructions: The Java Virtual Machine Specification, sections 4.4 and 6.5.
  private static final int UTF8 = 1;
  private static final int LONG = 5;
  private static final int DOUBLE = 6;
  private static final int CLASS = 7;
  private static final int METHOD = 10;
  private static final int[] SIZE_BY_TAG = {0, 2, 0, 4, 4, 8, 8, 2, 2, 4, 4, 4, 4, 0, 0, 3, 2, 4, 4, 2, 2};
  private static final byte NEW = (byte) 0xbb;
  private static final byte DUP = 0x59;
  private static final byte INVOKE_SPECIAL = (byte) 0xb7;
  private static final int POOL_COUNT_AT = 8;

  /** Takes the path of the pins. */
  public static void premain(String pins, Instrumentation jvm) throws IOException {
    InputStream file = new FileInputStream(pins);
    try {
      Settings.PINS.load(file);
    } finally {
      file.close();
    }
    jvm.addTransformer(new Agent());
    try {
      leaveEnvironment(jvm);
    } catch (Exception e) {
      System.err.println("yarngate: its agent stays in " + OPTIONS + ": " + e);
    }
  }

  /** An AM may hand its environment to workers, and a JVM does not start if an agent's file is missing. */
  @SuppressWarnings("unchecked")
  private static void leaveEnvironment(Instrumentation jvm) throws Exception {
    String options = System.getenv(OPTIONS);
    if (options == null || !options.contains(".yarngate/agent.jar")) {
      return;
    }
    for (Method method : Instrumentation.class.getMethods()) {
      if (method.getName().equals("redefineModule")) { // from Java 9 on
        Method moduleOf = Class.class.getMethod("getModule");
        Set<Object> own = Collections.singleton(moduleOf.invoke(Agent.class));
        method.invoke(jvm, moduleOf.invoke(String.class), Collections.emptySet(), Collections.emptyMap(),
            Collections.singletonMap("java.lang", own), Collections.emptySet(), Collections.emptyMap());
      }
    }
    Field field = Class.forName("java.lang.ProcessEnvironment").getDeclaredField("theEnvironment");
    field.setAccessible(true);
    Object variables = field.get(null);
    Class<?> view = Class.forName("java.lang.ProcessEnvironment$StringEnvironment");
    Constructor<?> wrap = view.getDeclaredConstructor(Map.class);
    wrap.setAccessible(true);
    Map<String, String> environment = (Map<String, String>) wrap.newInstance(variables);
    String rest = options.replaceFirst("-javaagent:\\S*\\.yarngate/agent\\.jar\\S*", "").trim();
    if (rest.isEmpty()) {
      environment.remove(OPTIONS);
    } else {
      environment.put(OPTIONS, rest);
    }
  }

  @Override
  public byte[] transform(ClassLoader loader, String name, Class<?> earlier, ProtectionDomain domain, byte[] code) {
    if (!CONFIGURATION.equals(name)) {
      return null;
    }
    try {
      // A class loader that passes on only Java's own packages keeps its Configuration as it is.
      Class.forName(Settings.class.getName(), false, loader);
      return patch(code);
    } catch (Exception e) {
      System.err.println("yarngate: a copy of Hadoop's Configuration goes by the job's own settings: " + e);
      return null;
    }
  }

  /** Turns each "new Properties()" into "new Settings()". No instruction changes its length, so no offset moves. */
  private static byte[] patch(byte[] code) throws IOException {
    ByteBuffer file = ByteBuffer.wrap(code.clone());
    int count = file.getChar(POOL_COUNT_AT);
    int[] starts = new int[count];
    int end = POOL_COUNT_AT + 2;
    for (int i = 1; i < count; i++) {
      int tag = code[end];
      starts[i] = end + 1;
      end = starts[i] + SIZE_BY_TAG[tag] + (tag == UTF8 ? file.getChar(starts[i]) : 0);
      if (tag == LONG || tag == DOUBLE) { // these take two places
        i++;
      }
    }

    int properties = 0;
    int constructor = 0;
    for (int i = 1; i < count; i++) {
      if (starts[i] != 0 && code[starts[i] - 1] == METHOD) {
        int owner = file.getChar(starts[i]);
        int signature = starts[file.getChar(starts[i] + 2)];
        String method = text(file, starts[file.getChar(starts[owner])])
            + text(file, starts[file.getChar(signature)]) + text(file, starts[file.getChar(signature + 2)]);
        if (method.equals("java/util/Properties<init>()V")) {
          properties = owner;
          constructor = i;
        }
      }
    }
    if (constructor == 0) {
      throw new IOException("it makes no Properties");
    }

    int name = count;
    int settings = count + 1;
    int settingsConstructor = count + 2;
    file.putChar(POOL_COUNT_AT, (char) (count + 3));
    for (int at = end; at + 7 <= code.length; at++) {
      if (code[at] == NEW && file.getChar(at + 1) == properties
          && code[at + 3] == DUP && code[at + 4] == INVOKE_SPECIAL && file.getChar(at + 5) == constructor) {
        file.putChar(at + 1, (char) settings);
        file.putChar(at + 5, (char) settingsConstructor);
      }
    }
    ByteArrayOutputStream patched = new ByteArrayOutputStream();
    DataOutputStream out = new DataOutputStream(patched);
    out.write(file.array(), 0, end);
    out.write(UTF8);
    out.writeUTF("yarngate/Settings");
    out.write(CLASS);
    out.writeShort(name);
    out.write(METHOD);
    out.writeShort(settings);
    out.writeShort(file.getChar(starts[constructor] + 2));
    out.write(file.array(), end, code.length - end);
    return patched.toByteArray();
  }

  private static String text(ByteBuffer file, int start) throws IOException {
    return new String(file.array(), start + 2, file.getChar(start), "UTF-8");
  }
}
