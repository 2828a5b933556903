import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.samza.config.Config;
import org.apache.samza.metrics.MetricsRegistry;
import org.apache.samza.system.IncomingMessageEnvelope;
import org.apache.samza.system.SystemAdmin;
import org.apache.samza.system.SystemConsumer;
import org.apache.samza.system.SystemFactory;
import org.apache.samza.system.SystemProducer;
import org.apache.samza.system.SystemStreamPartition;
import org.apache.samza.task.MessageCollector;
import org.apache.samza.task.StreamTask;
import org.apache.samza.task.TaskCoordinator;
import org.apache.samza.util.SinglePartitionWithoutOffsetsSystemAdmin;

/** A Samza task and the system that feeds it. It prints its first message, and ends. */
public final class SamzaJob implements StreamTask, SystemFactory, SystemConsumer {
  private SystemStreamPartition input;

  public void process(IncomingMessageEnvelope envelope, MessageCollector collector, TaskCoordinator coordinator) {
    System.out.println("processed " + envelope.getMessage());
    coordinator.shutdown(TaskCoordinator.RequestScope.ALL_TASKS_IN_CONTAINER);
  }

  public SystemConsumer getConsumer(String name, Config config, MetricsRegistry metrics) {
    return this;
  }

  public SystemProducer getProducer(String name, Config config, MetricsRegistry metrics) {
    throw new UnsupportedOperationException("nothing is written to this system");
  }

  public SystemAdmin getAdmin(String name, Config config) {
    return new SinglePartitionWithoutOffsetsSystemAdmin();
  }

  public void register(SystemStreamPartition partition, String offset) {
    input = partition;
  }

  public List<IncomingMessageEnvelope> poll(Map<SystemStreamPartition, Integer> wanted, long timeout) {
    return Collections.singletonList(new IncomingMessageEnvelope(input, "0", null, "a message"));
  }

  public void start() {}

  public void stop() {}
}
