import java.util.List;
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Stands in for MSK Serverless, which forbids some topic settings. It also limits partitions. */
public class ServerlessPolicy implements CreateTopicPolicy {
    public void configure(Map<String, ?> config) {}

    public void validate(RequestMetadata request) {
        if (request.topic().startsWith("__")) {
            return;
        }
        for (String key : List.of("segment.ms", "file.delete.delay.ms", "max.compaction.lag.ms")) {
            if (request.configs().containsKey(key)) {
                throw new PolicyViolationException("This cluster does not support " + key + ".");
            }
        }
        if (request.numPartitions() != null && request.numPartitions() > 100) {
            throw new PolicyViolationException("The quota is 100 partitions.");
        }
    }

    public void close() {}
}
