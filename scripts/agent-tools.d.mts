export function installRtcNode(): Promise<boolean>;
export function installAgentTools(): Promise<boolean>;
