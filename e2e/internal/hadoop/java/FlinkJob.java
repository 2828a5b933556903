import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Prints one element on a task manager. */
public final class FlinkJob {
  public static void main(String[] args) throws Exception {
    StreamExecutionEnvironment flink = StreamExecutionEnvironment.getExecutionEnvironment();
    flink.fromData("an element").print("printed");
    flink.execute("yarngate");
  }
}
