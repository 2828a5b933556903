package launchedit

// AgentSize is how many bytes the agent takes in a command, without its pins.
func AgentSize() int { return len(agentText()) }
